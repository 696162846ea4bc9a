# scripts/layers, which `make lint` runs, on copies of the source with one fault each.
bats_require_minimum_version 1.5.0

setup() {
	cd "$BATS_TEST_DIRNAME/../.." || return
	cp -r docs user "$BATS_TEST_TMPDIR"
}

# refused FILE LINE REASON
refused() {
	echo "$2" >"$BATS_TEST_TMPDIR/user/$1"
	run -1 scripts/layers "$BATS_TEST_TMPDIR"
	[[ $output == *"$3"* ]]
	rm "$BATS_TEST_TMPDIR/user/$1"
}

@test "the layers hold, and each way of breaking them is found" {
	scripts/layers "$BATS_TEST_TMPDIR"
	refused model/new.c '#include "placement/placement.h"' "placement is a higher layer than model"
	refused model/new.c '#include "../rpc/call.h"' "name a header by its folder"
	refused rpc/new.c '#include "backend/internal.h"' "private"
	refused rpc/new.c '#include <bpf/bpf.h>' "only dataplane"
	refused analysis/new.c '#include <event2/event.h>' "analysis is below io"
	mkdir "$BATS_TEST_TMPDIR/user/extra"
	refused extra/new.c "" "user/extra has no row"
}
