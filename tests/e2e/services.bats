#!/usr/bin/env bats
# Several services and interfaces, and traffic that is for none of them.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

@test "two services keep to their own backends, on either of two interfaces" {
	lab_add_backends 1 w{1..4}
	lab_add_backends 2 w{5..9}
	configure "eth0, eth1"
	service api 1 "shard: {size: 2}"
	backends 10.1.1. w{1..4}
	service web 2 "shard: {size: 3}"
	backends fd00:2::1: w{5..9}
	start
	lab_wait lab_health_is web up
	same "$(shardlb --json status | jq -r '.interfaces[].mode' | xargs)" "native native"

	# Whichever interface the traffic enters by, one service must leave by the other.
	for segment in 1 2; do
		lab_ip router <<-EOF
			route replace 192.0.2.0/24 via 10.$segment.0.2
			route replace 2001:db8:ffff::/64 via fd00:$segment::2
		EOF
		for prefix in 192.0.2. 2001:db8:ffff::; do
			stays_in_shards api "${prefix}1" 40 1
			same "$(receivers)" "$(echo w{1..4})"
			stays_in_shards web "${prefix}2" 40 1
			same "$(receivers)" "$(echo w{5..9})"
		done
	done
}

@test "a drain in one service leaves the same machine serving another" {
	prepare_api 2
	service web 2
	backends 10.1.1. w1 w2
	start
	lab_wait lab_health_is web up

	shardlb backend drain api w1
	lands_on w2
	VIP=192.0.2.2 lands_on w1 w2
}

@test "traffic to the balancer's own addresses reaches the balancer" {
	start_api 2
	lab_serve balancer

	for protocol in tcp udp; do
		lab_tenants 4 1 | ask "$protocol" 10.1.0.2 1
		lab_tenants 6 1 | ask "$protocol" fd00:1::2 1
	done
	same "$(receivers)" balancer
}
