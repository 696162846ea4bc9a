#!/usr/bin/env bats

@test "every example configuration is valid and draws no warning" {
	cd "$BATS_TEST_DIRNAME/../.."
	for file in docs/examples/*.yaml; do
		"${BUILD:-build}/shardlb" check "$file"
		{ grep -v '^key:' "$file" && echo "key: 000102030405060708090a0b0c0d0e0f"; } |
			"${BUILD:-build}/shardlb" --config /dev/stdin --json plan api |
			jq --exit-status '.warnings | debug == []'
	done
}
