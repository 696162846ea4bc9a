#!/usr/bin/env bats
# libxdp's dispatcher lets programs share an interface. The other one here is xdp-filter.
# shellcheck source=tests/guest/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

BANNED=100.99.0.1
FILTER=xdpfilt_alw_ip

# The names of the programs under the dispatcher on the balancer's eth0.
has_programs() {
	local links=("$LAB/bpf/xdp/dispatch-"*"-$(program_on eth0)"/prog*-prog) link

	same "$(for link in "${links[@]}"; do
		bpftool --json prog show pinned "$link" | jq -r .name
	done | xargs)" "$*"
}

load_filter() {
	lab_in balancer xdp-filter load --features ipv4 eth0
	lab_in balancer xdp-filter ip --mode src $BANNED
}

filtered() {
	lab_in balancer xdp-filter status | awk -v banned=$BANNED '$1 == banned { print $3 }'
}

has_filtered() {
	same "$(filtered)" "$1"
}

filter_works() {
	local before

	before=$(filtered)
	lab_ask udp "$VIP" 1 --timeout 0.01 <<<$BANNED || true
	lab_wait has_filtered $((before + 1))
}

both_work() {
	has_programs $FILTER shardlb
	forget
	filter_works
	ask tcp "$VIP" 1 --timeout "$LAB_PATIENCE" <<<"$TENANT"
	same "$(<"$LAB/received")" "w1 tcp $TENANT /"
}

restart() {
	local before

	before=$(program_on eth0)
	lab_kill daemon
	start
	[[ $(program_on eth0) != "$before" ]]
}

@test "it shares an interface whoever comes first, across restarts, and each can leave alone" {
	prepare_api 1 "$CHECK" "budget: {packets_per_second: 100k}"
	load_filter
	start
	both_work
	restart
	both_work

	lab_in balancer xdp-filter unload eth0
	has_programs shardlb
	ask udp "$VIP" 1 --timeout "$LAB_PATIENCE" <<<$BANNED

	load_filter
	both_work
	restart
	both_work

	shardlb detach
	has_programs $FILTER
	filter_works
	lab_in balancer xdp-filter unload eth0
	same "$(program_on eth0)" ""
	same "$(find "$LAB/bpf" -type f -not -name '*.debug')" ""
}
