#!/usr/bin/env bats
# The faults that take VLAN devices, a bond, a tunnel or the machine's own neighbour table.
# shellcheck source=tests/guest/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"
# shellcheck source=tests/e2e/doctor.bash
source "$BATS_TEST_DIRNAME/../e2e/doctor.bash"

# bats test_tags=slow
@test "doctor cures LRO, stripped tags under NAT, l2 behind a gateway and a full neighbour table" {
	lab_add_machines 3 w1
	lab_ip balancer <<-EOF
		link add eth0.100 link eth0 up type vlan id 100
		link add bond0 type bond
	EOF
	configure "eth0, bond0"
	sed -i s/native/generic/ "$LAB/shardlb.yaml"
	service api 1 "$CHECK"
	backends 10.3.1. w1
	echo '  - {name: nat, listen: "tcp://192.0.2.2:80", forward: snat, backends: 10.3.1.1}' \
		>>"$LAB/shardlb.yaml"
	lab_start_daemon

	lab_in balancer ethtool --offload bond0 gro off lro on
	cures offloads problem "bond0 merges packets (LRO)"
	cures offloads problem "nat needs them to send replies back"
	cures routes problem "behind the gateway"
	lab_wait lab_health_is api up

	sysctl -q net.ipv4.neigh.default.gc_thresh3=1
	shardlb backend add api 10.1.1.77
	finds neighbours problem "table is full"
	# Only the first namespace has this setting, and a real balancer runs there.
	sh -c "$(jq -r .command "$LAB/finding")"
	clears neighbours "table is full"
}
