#!/usr/bin/env bats
# The daemon finds MAC addresses itself. Checks are off, as they would do it for it.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

setup() {
	lab_up
	lab_add_backends 1 w1 w2
	configure eth0
	service api 1 "check: {type: none}"
	backends 10.1.1. w1
	backends fd00:1::1: w2
}

neighbours() {
	lab_in balancer ip neighbour show | awk '/lladdr/ && /^(10\.1\.1\.|fd00:1::1:)/ { print $1 }' |
		as_set
}

both_are_neighbours() {
	same "$(neighbours)" "10.1.1.1 fd00:1::1:2"
}

both_answer() {
	forget
	lab_tenants 4 16 | ask udp $VIP 1 --timeout 0.3 && same "$(receivers)" "w1 w2"
}

forwarding_works() {
	LAB_PATIENCE=30 lab_wait both_answer
	lands_on w1 w2
}

@test "forwarding starts from an empty neighbour table, and outlasts a flush" {
	same "$(neighbours)" ""
	start
	forwarding_works

	lab_in balancer ip neighbour flush all
	lab_wait both_are_neighbours
	forwarding_works
}

@test "forwarding follows a MAC address that changes unannounced" {
	start
	forwarding_works

	lab_ip w1 <<<"link set eth0 address 02:00:00:00:ff:01"
	lab_ip w2 <<<"link set eth0 address 02:00:00:00:ff:02"
	forwarding_works
}
