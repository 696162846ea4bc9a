#!/usr/bin/env bats
# The man pages name all that the programs know.

setup() {
	cd "$BATS_TEST_DIRNAME/../.." || return
	BUILD=${BUILD:-build}
}

known() {
	"$BUILD/vocabulary" | sed -n "s/^$1 //p"
}

# has_all PAGE PATTERN: each line of standard input, put in place of the %, is in the page's roff.
has_all() {
	local word count=0 missing=()

	while read -r word; do
		((++count))
		grep -qE -- "${2/\%/$word}" "$BUILD/man/$1" || missing+=("$word")
	done
	echo "docs/man/$1.scd lacks: ${missing[*]}"
	((count > 5 && ${#missing[@]} == 0))
}

BOLD='\\fB%\\fR'

@test "shardlb(8) has every command and option" {
	known command | has_all shardlb.8 '^\.SS %( |$)'
	known option | has_all shardlb.8 "^$BOLD"
}

@test "shardlbd(8) has every option" {
	grep -ohE '"[a-z-]+", [a-z]+_argument' user/daemon/*.c | sed -E 's/"(.*)".*/--\1/' |
		has_all shardlbd.8 "^$BOLD"
}

@test "shardlb.conf(5) has every key" {
	known key | has_all shardlb.conf.5 "$BOLD"
}
