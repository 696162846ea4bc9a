#!/usr/bin/env bats
# Budgets, retries and drains, with real connections.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

# tenant_count TENANT FIELD
tenant_count() {
	shardlb --json counters api "$1" | jq ".[0].$2"
}

is_at_100_times_its_budget() {
	shardlb --json counters api "$TENANT" | jq --exit-status '.[0] | .over_budget > 100 * .flows'
}

@test "a tenant at 100 times its budget is held to it, and one with the same shard loses nothing" {
	start_api 4 "shard: {size: 2}" "budget: {connections_per_second: 1, burst: 20s}"
	twin=$(lab_tenants 4 100 | offline --json shard api - |
		jq -r '.[0].shard as $shard | first(.[1:][] | select(.shard == $shard)).input')
	began=$SECONDS
	begin upload 1 1
	seq --format 100.64.0.%g 2 200 >"$LAB/noisy"
	lab_spawn noise clients "$LAB_SOURCE/client.py" tcp $VIP --port "$(lab_ports 1000)" \
		--rounds 1000 --timeout 0.005 <"$LAB/noisy"
	LAB_PATIENCE=50 lab_wait is_at_100_times_its_budget

	ask tcp $VIP 15 <<<"$twin"
	run ! lab_ended noise
	touch "$LAB/stop"
	lab_wait lab_ended traffic
	lab_kill noise

	same "$(tenant_count "$twin" dropped)" 0
	# The noisy tenant's own transfer was established before the flood.
	grep -x "$TENANT w[0-9]" "$LAB/traffic.log"
	admitted=$(tenant_count "$TENANT" flows)
	((admitted >= 20 && admitted <= 22 + SECONDS - began))
	(($(grep -c ' 100\.64\.0\.' "$LAB/received") <= admitted))
}

@test "with checks off and a member that ignores SYNs, retry_syn completes every connection" {
	start_api 6 "shard: {size: 3}" "check: {type: none}" "retry_syn: false"
	deaf=$(members shard | head -n 1)
	lab_ip "$deaf" <<<"address delete $VIP/32 dev lo"
	seq --format 100.64.0.%g 32 >"$LAB/sources"
	run -1 lab_ask tcp $VIP 1 --timeout 1.5 <"$LAB/sources"
	contains "$output" "failed: timed out"

	sed -i 's/retry_syn: false/retry_syn: true/' "$LAB/shardlb.yaml"
	shardlb reload
	forget
	ask tcp $VIP 1 <"$LAB/sources"
	same "$(receivers)" "$(members shard | sed 1d | as_set)"
	(($(counter events.retried) > 0))
}

@test "drain --wait returns when the last transfer has ended" {
	start_api 2
	begin upload 24 1
	lab_spawn drain balancer "$LAB_BUILD/shardlb" --socket "$LAB/control" \
		backend drain api w1 --wait --timeout 60s </dev/null
	lab_wait grep -x "flows remaining: $(grep -c '^w1 ' "$LAB/received")" "$LAB/drain.log"
	run ! lab_ended drain
	finish
	lab_wait lab_ended drain
	grep -x "flows remaining: 0" "$LAB/drain.log"
}
