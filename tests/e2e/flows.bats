#!/usr/bin/env bats
# The flow table under floods, churn and reused tuples. Wherever a flow must keep its backend,
# that backend is draining, so a flow that lost its entry would go elsewhere.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

# Leaves 24 transfers on w1, and w2 to take everything that is placed from now on.
begin_on_a_draining_backend() {
	shardlb backend drain api w2
	begin upload 24 1
	shardlb backend enable api w2
	shardlb backend drain api w1
}

forwarded_to() {
	shardlb --json backend list api "$1" | jq '.[0].packets'
}

has_forwarded() {
	(($(forwarded_to "$1") >= $2))
}

@test "ten tables' worth of new SYN, ACK and UDP tuples break no transfer" {
	prepare_api 2 "check: {type: none}"
	sed -i 's/max_flows: .*/max_flows: 2000/' "$LAB/shardlb.yaml"
	start
	begin_on_a_draining_backend
	# It would log each datagram among the requests.
	lab_kill w2
	lab_in clients "$BATS_TEST_DIRNAME/flood.py" $VIP 20000
	(($(counter events.evicted) > 20000))
	finish
}

@test "transfers keep their backend as they move from CPU to CPU" {
	start_api 2 "check: {type: none}"
	begin_on_a_draining_backend
	# On veth, the program runs on the CPU that sends.
	for cpu in $(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:8])'); do
		taskset --all-tasks --pid --cpu-list "$cpu" "${LAB_PIDS[traffic]}"
		lab_wait has_forwarded w1 $(($(forwarded_to w1) + 500))
	done
	finish
	same "$(forwarded_to w2)" 0
}

@test "a reused source port does not follow its old flow to a draining backend" {
	start_api 2
	port=$(lab_ports 1)
	connect() {
		forget
		lab_tenants 4 20 | ask tcp $VIP 1 --port "$port"
	}

	shardlb backend drain api w2
	connect
	same "$(receivers)" w1
	shardlb backend enable api w2
	shardlb backend drain api w1
	connect
	same "$(receivers)" w2
}

@test "old flows never reach the strangers that take over their backend's id" {
	start_api 3 "check: {type: none}" "idle: {udp: 10m}"
	port=$(lab_ports 1)
	send() {
		forget
		lab_tenants 4 20 | ask udp $VIP 1 --port "$port"
	}

	shardlb backend drain api w2
	shardlb backend drain api w3
	send
	send
	same "$(receivers)" w1
	shardlb backend enable api w2
	shardlb backend remove api w1 --shrink --force

	# Ids are freed in batches of some hundreds. Every stranger is an address of w3.
	seq --format 'address add 10.1.2.%g/16 dev eth0' 150 | lab_ip w3
	for generation in {1..7}; do
		{
			echo "w2 10.1.1.2"
			seq 150 | sed "s/.*/s$generation-& 10.1.2.& drain=true/"
		} | shardlb backend sync api --shrink --force >/dev/null
	done
	lab_wait lab_health_is api up
	send
	same "$(receivers)" w2
}
