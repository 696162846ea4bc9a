#!/usr/bin/env bats
# Frames of several buffers, under libxdp's dispatcher, on a kernel that cannot redirect them.
# shellcheck source=tests/guest/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"
# shellcheck source=tests/e2e/doctor.bash
source "$BATS_TEST_DIRNAME/../e2e/doctor.bash"
LAB_MTU=9000

shrinks() {
	ask upload "$VIP" 1 --timeout "$LAB_PATIENCE" <<<"$TENANT" &&
		(($(counter events.too_big_sent) > 0))
}

@test "jumbo frames leave whole by their own interface, and shrink to leave by another" {
	lab_add_machines 3 w1
	configure "eth0, eth1"
	service api 1 "forward: gue" "$CHECK"
	backends 10.3.1. w1
	lab_set_up w1 api --mtu $LAB_MTU
	LIBXDP_SKIP_DISPATCHER=0 start
	same "$(mode_of_eth0)" xdp
	ask datagram "$VIP" 1 --size 8800 --timeout "$LAB_PATIENCE" <<<"$TENANT"
	serves upload w1
	same "$(counter drops.too_big)" 0

	lab_ip balancer <<<"route add 10.3.0.0/16 via 10.2.0.1"
	lab_wait shrinks
	cures kernel warning "jumbo frames of eth1"
}
