#!/usr/bin/env bats
# The scripts ask for root themselves. Here sudo and su only print what they are asked to run.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

setup() {
	local program

	ROOT=$(realpath "$BATS_TEST_DIRNAME/../..")
	BIN=$BATS_TEST_TMPDIR/bin
	mkdir "$BIN"
	for program in bash cat dirname env nproc realpath; do
		ln -s "$(command -v "$program")" "$BIN"
	done
}

# offer PROGRAM...
offer() {
	local program

	for program; do
		printf '#!/bin/sh\nprintf "[%%s]" %s "$@"\n' "$program" >"$BIN/$program"
		chmod +x "$BIN/$program"
	done
}

# In a user namespace that maps nobody, the script is not root but can still read the checkout.
as_user() {
	unshare --user env -i PATH="$BIN" BUILD="a b" "$ROOT/$1" "${@:2}"
}

@test "each script runs itself again through sudo, with its arguments and settings" {
	offer sudo su
	run -0 as_user scripts/test unit e2e
	contains "$output" "[sudo][env][BUILD=a b][scripts/test][unit][e2e]"
	run -0 as_user scripts/demo
	contains "$output" "[sudo][env][BUILD=a b][scripts/demo]"
	run -0 as_user scripts/experiment --seed 2 --output "c d"
	contains "$output" "[$ROOT/scripts/experiment][--seed][2][--output][c d]"
	run -0 as_user tests/bench/run nat
	contains "$output" "[$ROOT/tests/bench/run][nat]"
}

@test "without sudo it is su, and without either a message" {
	run -1 as_user scripts/demo
	contains "$output" "log in as root"
	offer su
	run -0 as_user scripts/test unit
	contains "$output" "['env' 'BUILD=a b' 'scripts/test' 'unit'][root]"
}

@test "wrong usage is refused before anyone is asked for a password" {
	offer sudo
	run -2 as_user scripts/test everything
	contains "$output" "usage: scripts/test"
}
