#!/usr/bin/env bats
# Where a tenant's flows go as the members of its reach fail.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

# Takes down each proper subset of the shard in turn.
survives_partial_failures() {
	local shard subset i dead live

	mapfile -t shard < <(members shard)
	lands_on "${shard[@]}"
	for subset in {1..6}; do
		dead=() live=()
		for i in 0 1 2; do
			if ((subset >> i & 1)); then
				dead+=("${shard[i]}")
			else
				live+=("${shard[i]}")
			fi
		done
		crash "${dead[@]}"
		lands_on "${live[@]}"
		revive "${dead[@]}"
	done
	same "$(counter events.spill)" 0
}

crash_tiers() {
	local names

	mapfile -t names < <(members "$@")
	crash "${names[@]}"
}

@test "fallback: only live members, and the spill only while the whole shard is down" {
	start_api 8 "shard: {size: 3}"
	survives_partial_failures

	crash_tiers shard
	lands_on "$(members spill)"
	same "$(counter events.spill)" 120

	last=$(members shard | tail -n 1)
	revive "$last"
	lands_on "$last"
}

@test "strict: only live members, and a counted drop while the whole shard is down" {
	start_api 8 "shard: {size: 3, mode: strict}"
	survives_partial_failures
	same "$(counter drops.shard_exhausted)" 0

	crash_tiers shard
	is_exhausted
}

@test "backups serve only after the shard and the spill, and nothing comes after them" {
	prepare_api 6 "shard: {size: 2, spill: 1}"
	lab_add_backends 1 w{7..10}
	SETTINGS="backup: true" backends 10.1.1. w{7..10}
	start

	lands_on "$(members shard)"
	crash_tiers shard
	lands_on "$(members spill)"
	crash_tiers spill
	lands_on "$(members backups)"
	same "$(counter events.backup)" 120
	crash_tiers backups
	is_exhausted
}

@test "when the whole cell fails its check, the shard serves anyway, less draining members" {
	prepare_api 6 "shard: {size: 3}" "check: {port: 81, interval: 50ms}"
	lab_start_daemon
	lab_wait lab_health_is api down

	lands_on "$(members shard)"
	same "$(counter events.last_resort)" 120
	shardlb backend drain api "$(members shard | sed -n 1p)" --force
	lands_on "$(members shard | sed 1d)"
}

@test "a UDP flow leaves a dead backend, stays in its reach, and does not move back" {
	start_api 6 "shard: {size: 2, spill: 1}"
	port=$(lab_ports 1)
	send() {
		forget
		ask udp $VIP 1 --port "$port" <<<"$TENANT"
	}

	send
	first=$(receivers)
	crash "$first"
	send
	second=$(receivers)
	same "$(as_set <<<"$first $second")" "$(members shard | as_set)"

	crash "$second"
	send
	same "$(receivers)" "$(members spill)"

	revive "$first" "$second"
	send
	same "$(receivers)" "$(members spill)"
}
