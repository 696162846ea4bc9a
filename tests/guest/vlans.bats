#!/usr/bin/env bats
# The kernel's own VLAN devices at every end. Each backend is on a link of its own:
#
#   w1  eth0           untagged             10.1.0.0/16
#   w2  eth0.100       802.1Q               10.100.0.0/16
#   w3  eth0.200.300   802.1ad and 802.1Q   10.200.0.0/16
#
# shellcheck source=tests/guest/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

# add_vlans HOST PARENT X Y [MAC]: as 10.100.X.Y and 10.200.X.Y. A host would take a frame with the
# wrong tags as well, but not for a MAC address that only the right device has.
add_vlans() {
	lab_ip "$1" <<-EOF
		link add $2.100 ${5:+address $5:01} link $2 up type vlan id 100
		link add $2.200 link $2 up type vlan protocol 802.1ad id 200
		link add $2.200.300 ${5:+address $5:02} link $2.200 up type vlan id 300
		address add 10.100.$3.$4/16 dev $2.100
		address add fd00:100::$3:$4/64 dev $2.100 nodad
		address add 10.200.$3.$4/16 dev $2.200.300
		address add fd00:200::$3:$4/64 dev $2.200.300 nodad
	EOF
}

# route_vips SEGMENT4 SEGMENT6
route_vips() {
	lab_ip router <<-EOF
		route replace 192.0.2.0/24 via 10.$1.0.2
		route replace 2001:db8:ffff::/64 via fd00:$2::2
	EOF
}

answers_echo() {
	lab_in clients busybox ping -c 1 -W "$LAB_PATIENCE" "$VIP"
	lab_in clients busybox ping -c 1 -W "$LAB_PATIENCE" "$VIP6"
}

@test "it takes packets from VLANs and QinQ, delivers to them, and checks along the same way" {
	plug_virtio eth1
	lab_add_machines 1 w1 w2 w3
	add_vlans balancer eth0 0 2
	add_vlans router bridge1 0 1 02:00:00:aa:00
	add_vlans w2 eth0 1 2 02:00:00:aa:02
	add_vlans w3 eth0 1 3 02:00:00:aa:03
	configure eth0
	service api 1 "$CHECK" "shard: {size: 1, mode: strict}"
	backends 10.1.1. w1
	backends 10.100.1. w2
	backends 10.200.1. w3
	for host in w1 w2 w3; do
		lab_set_up $host api $host
	done
	start

	route_vips 100 200
	serves upload w1 w2 w3
	answers_echo
	route_vips 200 1
	serves udp w1 w2 w3
	answers_echo
}
