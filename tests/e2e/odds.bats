#!/usr/bin/env bats
# `odds` needs no lab, daemon, file or root.
bats_require_minimum_version 1.5.0

odds() {
	(cd "$BATS_TEST_DIRNAME/../.." && "${BUILD:-build}/shardlb" odds "$@")
}

# holds FILTER ARGUMENT...: the jq filter is true of the result.
holds() {
	local result

	result=$(odds --json "${@:2}")
	echo "$result"
	jq --exit-status "def near(x): (. / x - 1 | fabs) < 1e-11; $1" <<<"$result"
}

# says TEXT...: each is in the output of the last `run`.
says() {
	local text

	for text; do
		grep --quiet --fixed-strings -- "$text" <<<"$output" || {
			printf '"%s" is missing from: %s\n' "$text" "$output" >&2
			return 1
		}
	done
}

# fails STATUS TEXT ARGUMENT...
fails() {
	run "-$1" odds "${@:3}"
	says "$2"
}

@test "shards of 3 on 30 backends" {
	run -0 odds --backends 30 --size 3
	says "4060 hands" "0.0246%" "27.96%"
	holds '.hands == "4060" and (.identical | near(1 / 4060)) and .covered == .identical
		and (.any_overlap | near(1135 / 4060))
		and (.overlap | map(. * 4060 | round)) == [2925, 1053, 81, 1]' --backends 30 --size 3
}

@test "noisy tenants, zones and slots each change the odds" {
	holds '.hands == "28" and (.covered | near(1 - 2 * pow(21 / 28; 2) + pow(15 / 28; 2)))' \
		--backends 8 --size 2 --noisy 2
	holds '.hands == "1000" and (.identical | near(0.001))' --backends 30 --size 3 --zones 3
	holds '.identical | near(1 / 256 + 255 / 256 / 4060)' --backends 30 --size 3 --slots 256
}

@test "a probability too small for a double keeps its digits" {
	run -0 odds --backends 1M --size 100
	says "1.066219243e+442 hands" "9.378934086e-443" "9.38e-441%"
	run -0 odds --json --backends 1M --size 100
	[[ $output =~ \"covered\":\ 9\.37893408607[0-9]*e-443, ]]
	holds '(.hands | length) == 443 and (.overlap | length) == 101' --backends 1M --size 100
}

@test "the recommended size is the smallest that meets the target" {
	holds '.recommended == 3 and .size == 3 and (.trade_off | map(.size)) == [1, 2, 3, 4, 5]
		and (.trade_off[2] | .pool_share == 0.1 and (.tenants_out | near(999 / 4060))
			and (.tenants_touched | near(999 * 1135 / 4060)))' --backends 30 --tenants 1000
	holds '.recommended == 2' --backends 30 --tenants 1000 --blast-radius 1%
	holds '.recommended == 2' --backends 30 --tenants 1000 --blast-radius 0.01
	holds '.recommended == 3 and .size == 9 and .trade_off[-1].size == 9' \
		--backends 30 --tenants 1000 --size 9
	run -0 odds --backends 30 --tenants 1000
	says "Recommended size: 3" "TENANTS TOUCHED"
}

@test "a target that no size meets gets the best size and the reason" {
	holds '.recommended == null and .best == 4' --backends 8 --tenants 1000
	run -0 odds --backends 8 --tenants 1000
	says "No size meets it" "more backends"
	run -0 odds --backends 100 --tenants 1M --slots 65536
	says "No size meets it" "raise --slots"
}

@test "a missing or malformed value is wrong usage" {
	fails 2 "needs --backends" --size 3
	fails 2 "needs --size" --backends 30
	fails 2 '--backends "many" is not a whole number' --backends many --size 3
	fails 2 '--size "0" must be at least 1' --backends 30 --size 0
	fails 2 "--size 9 is more than the 8 backends" --backends 8 --size 9
	fails 2 "--zones 9 is more than the 8 backends" --backends 8 --size 2 --zones 9
	fails 2 "leaves nobody" --backends 8 --tenants 3 --noisy 3
	fails 2 "needs --tenants" --backends 8 --size 2 --blast-radius 1%
	for radius in "" nan 0x1p-3 1%% 0 -1% 5 100%; do
		fails 2 --blast-radius --backends 8 --tenants 10 --blast-radius "$radius"
	done
}

@test "above a limit there is a refusal that names it" {
	fails 1 "limit of 1000000000" --backends 99999999999999999999999 --size 3
	fails 1 "limit of 4096" --backends 1M --size 4097
	fails 1 "limit of 10000" --backends 30 --size 3 --noisy 10001
	fails 1 "try --size 4095" --backends 1M --size 4096 --zones 3
}
