#!/usr/bin/env bats
# What a reload or a restart changes, and what it carries over.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

# With checks this slow to change their mind, health can only have been carried over.
freeze_health() {
	sed -i 's/check: .*/check: {interval: 1h, rise: 1000, fall: 1000}/' "$LAB/shardlb.yaml"
}

only_w2_is_down() {
	lab_health_is api down w2
	lab_health_is api up w1 w3
	lands_on w1 w3
}

version() {
	shardlb --json status | jq --exit-status '.generation, .fingerprint'
}

@test "a reload adds and removes backends" {
	start_api 3
	lab_add_backends 1 w4
	sed -i '/name: w1,/d' "$LAB/shardlb.yaml"
	backends 10.1.1. w4

	shardlb reload --force
	lab_wait lab_health_is api up w4
	lands_on w2 w3 w4
}

@test "a bad file is refused with its line and column, and changes nothing" {
	start_api 3
	before=$(version)
	# The valid half of the edit must not apply either.
	sed -i '/name: w1,/d' "$LAB/shardlb.yaml"
	echo "      - {name: w4, address: 10.1.1.400}" >>"$LAB/shardlb.yaml"

	run -1 shardlb reload --force
	contains "$output" "$LAB/shardlb.yaml:$(wc -l <"$LAB/shardlb.yaml"):29: "

	: >"$LAB/shardlb.yaml"
	run -1 shardlb reload --force

	same "$(version)" "$before"
	lands_on w1 w2 w3
}

@test "health carries across a reload" {
	start_api 3
	crash w2
	freeze_health
	shardlb reload
	only_w2_is_down
}

@test "health carries across a restart and a crash" {
	start_api 3
	crash w2
	freeze_health
	for signal in TERM KILL; do
		lab_kill daemon "$signal"
		lab_start_daemon
		only_w2_is_down
	done
}

@test "changes from the CLI outlast a reload and a restart, until a reset" {
	start_api 3
	lab_add_backends 1 w4
	shardlb backend add api w4 --address 10.1.1.4
	shardlb backend drain api w1
	lab_wait lab_health_is api up w4

	shardlb reload
	lands_on w2 w3 w4
	lab_kill daemon
	start
	lands_on w2 w3 w4
	shardlb reset
	lands_on w1 w2 w3
}

@test "draining a tenant's last backend needs --force" {
	start_api 4 "shard: {size: 1, mode: strict}"

	run -1 shardlb backend drain api "$(members shard)"
	contains "$output" --force
	lands_on "$(members shard)"

	shardlb backend drain api "$(members shard)" --force
	is_exhausted
}
