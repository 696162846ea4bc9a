#!/usr/bin/env bats
# What differs on Debian's own kernel: a stricter verifier, and libxdp's dispatcher. The guest is
# emulated and slow, so one lab serves the whole story.
# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/../e2e/helper.bash"
export LAB_PATIENCE=120

# The names of the programs under the dispatcher on the balancer's eth0.
has_programs() {
	local links=("$LAB/bpf/xdp/dispatch-"*"-$(program_on eth0)"/prog*-prog) link

	same "$(for link in "${links[@]}"; do
		bpftool --json prog show pinned "$link" | jq -r .name
	done | xargs)" "$*"
}

@test "on the stock kernel it forwards, is replaced under the dispatcher, and detaches" {
	prepare_api 3 "shard: {size: 1, mode: strict}" "budget: {packets_per_second: 100k}" \
		"check: {interval: 500ms, timeout: 20s}"
	start
	has_programs shardlb
	stays_in_shards api "$VIP" 10 1
	stays_in_shards api "$VIP6" 10 1

	before=$(program_on eth0)
	lab_kill daemon
	start
	has_programs shardlb
	[[ $(program_on eth0) != "$before" ]]
	stays_in_shards api "$VIP" 10 1

	shardlb detach
	same "$(program_on eth0)" ""
	same "$(find "$LAB/bpf" -type f -not -name '*.debug')" ""
}
