#!/usr/bin/env bats
# Live traffic lands where the offline command says.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

@test "1,000 tenants on 30 backends stay in their shards of 3, in both families" {
	start_api 30 "shard: {size: 3}"
	same "$(shardlb --json status | jq -r '.interfaces[] | "\(.name) \(.mode)"')" "eth0 native"

	for address in $VIP $VIP6; do
		stays_in_shards api "$address" 1000 3
		same "$(wc -l <"$LAB/allowed")" 3000
		same "$(receivers)" "$(echo w{1..30})"
		# Six flows over three members reach 2.74 of them on average.
		(($(cut -d ' ' -f 1,3 "$LAB/received" | sort -u | wc -l) > 2600))
	done
}

@test "a named tenant has one shard from all of its prefixes, of its class's size" {
	prepare_api 8 "shard: {size: 2}" "classes: {gold: {shard: {size: 4}}}"
	cat >>"$LAB/shardlb.yaml" <<-EOF
		tenants:
		  - {name: north, class: gold, prefixes: [100.64.0.0/16, "2001:db8:1000::/40"]}
	EOF
	start
	shard=$(TENANT=north members shard | as_set)
	same "$(wc -w <<<"$shard")" 4

	for address in $VIP $VIP6; do
		stays_in_shards api "$address" 50 1
		same "$(receivers)" "$shard"
	done
}

@test "a service with no shard setting gives a tenant every backend" {
	start_api 5
	lands_on w{1..5}
}
