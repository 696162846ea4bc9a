#!/usr/bin/env bats
# forward: ipip. Backends beyond the router can be reached in no other way.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

# tunnels_to NEAR FAR: both families of client, to backends on the link and behind the gateway.
tunnels_to() {
	lab_add_backends 1 w1 w2
	lab_add_backends 3 w3 w4
	for name in w{1..4}; do
		lab_attach "$name" eth0 decapsulate
	done
	configure eth0
	service api 1 "forward: ipip" "shard: {size: 2}"
	backends "$1" w1 w2
	backends "$2" w3 w4
	start

	for family in 4 6; do
		address=$VIP
		((family == 4)) || address=$VIP6
		stays_in_shards api "$address" 40 2
		same "$(receivers)" "w1 w2 w3 w4"

		# Uploads fill whole packets.
		forget
		lab_tenants "$family" 24 | ask upload "$address" 1
		same "$(receivers)" "w1 w2 w3 w4"
	done
	same "$(counter drops.too_big)" 0

	# Without its end of the tunnel, a backend on the link gets nothing either.
	lab_ip w1 <<<"link set eth0 xdpdrv off"
	forget
	run ! lab_ask udp $VIP 1 --timeout 0.5 < <(lab_tenants 4 16)
	run ! grep '^w1 ' "$LAB/received"
}

@test "IPv4 and IPv6 travel inside IPv4" {
	tunnels_to 10.1.1. 10.3.1.
}

@test "IPv4 and IPv6 travel inside IPv6" {
	tunnels_to fd00:1::1: fd00:3::1:
}
