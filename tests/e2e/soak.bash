# shellcheck shell=bash
# What soak.py needs of a lab.

SOAK=$(dirname "${BASH_SOURCE[0]}")
RELEASE=$SOAK/../../build/releases/$(tail -n 1 "$SOAK/../releases")

# soak_service NAME ADDRESS FORWARD BACKEND...
soak_service() {
	cat >>"$LAB/shardlb.yaml" <<-EOF
		  - name: $1
		    listen: ["tcp://$2:7", "udp://$2:7"]
		    forward: $3
		    shard: {size: ${SOAK_SHARD:-2}, spill: 1}
		    check: {interval: 1s, timeout: 60s, rise: 1}
		    backends:
	EOF
	backends 10.1.1. "${@:4}"
}

soak_serve() {
	local host

	for host; do
		lab_spawn "echo-$host" "$host" "$SOAK/echo.py" "$host" "$VIP:7" "10.1.1.${host#w}:"{7,8} \
			</dev/null
	done
	for host; do
		lab_wait grep -q listening "$LAB/echo-$host.log"
	done
	lab_in router ethtool --offload balancer-eth0 tx off >/dev/null
}

has_heard_of() {
	lab_in balancer ip link set eth0 alias "$1-$((++soak_marks))"
	grep -q "alias $1" "$LAB/links.log"
}

# soak STARTS ARGUMENT...: the kernel tells of a program on eth0 so many times at least, and from
# the first never of none.
soak() {
	lab_spawn links balancer ip -oneline -details monitor link dev eth0 </dev/null
	lab_wait has_heard_of beginning
	lab_in clients "$SOAK/soak.py" "$LAB" "$LAB_BUILD" "$RELEASE" "${@:2}" 3>&-
	lab_wait has_heard_of end
	same "$(sed -n '/prog.xdp/,$p' "$LAB/links.log" | grep -v prog/xdp)" ""
	(($(grep -o 'prog/xdp id [0-9]*' "$LAB/links.log" | sort -u | wc -l) >= $1))
	same "$(shardlb --json status | jq -c '.drops | with_entries(select(.value > 0))')" {}
}
