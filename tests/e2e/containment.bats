#!/usr/bin/env bats
# A tenant that kills each backend it reaches gets no further than its reach.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

# Sets `victim` to the backend that crashed.
poison() {
	forget
	run ! lab_ask tcp $VIP 1 --path /poison <<<"$TENANT"
	victim=$(receivers)
	lab_wait lab_health_is api down "$victim"
}

@test "a poison tenant stops at its reach, and tenants with a member elsewhere carry on" {
	start_api 12 "shard: {size: 2}"
	victims=()
	for _ in 1 2 3 4; do
		poison
		victims+=("$victim")
	done
	same "$(as_set <<<"${victims[*]}")" "$(members shard spill | as_set)"
	is_exhausted

	lab_tenants 4 300 | offline --json shard api - |
		jq -r '.[] | select(.shard + .spill - $ARGS.positional != []) | .input' \
			--args "${victims[@]}" >"$LAB/others"
	(($(wc -l <"$LAB/others") > 290))
	ask tcp $VIP 1 <"$LAB/others"
	same "$(receivers | wc -w)" 8
}

@test "replacing each victim under a new name deals a poison tenant no others" {
	start_api 10 "shard: {size: 2}"
	exposed=" $(members shard | as_set) "

	for number in {11..22}; do
		poison
		contains "$exposed" " $victim "
		shardlb backend remove api "$victim"
		lab_add_backends 1 "w$number"
		shardlb backend add api "w$number" --address "10.1.1.$number"
		lab_wait lab_health_is api up "w$number"
		exposed=${exposed/" $victim "/" w$number "}
	done
	lands_on "$exposed"
}

@test "removing victims without replacing them does not widen a reach, across a restart too" {
	start_api 8 "shard: {size: 2}"
	reach=" $(members shard spill | as_set) "

	for _ in 1 2 3 4; do
		poison
		contains "$reach" " $victim "
		shardlb backend remove api "$victim" --force
	done
	is_exhausted
	lab_kill daemon
	lab_start_daemon
	is_exhausted
}
