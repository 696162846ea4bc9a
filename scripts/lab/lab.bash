# shellcheck shell=bash
# A network of namespaces with no route out, for the demo and the end-to-end tests.
#
#   +---------+      +---------------- router -----------------+
#   | clients +------+ 10.0.0.1                                |
#   +---------+      |  bridge1        bridge2        bridge3  |
#   100.64.0.0/10    | 10.1.0.1       10.2.0.1       10.3.0.1  |
#   2001:db8:1000::  +--+----+---------+----+-------------+----+
#             /36       |    |         |    |             |
#                       |   eth0     eth1   |             |
#                       |  +-+---------+-+  |             |
#                       |  |  balancer   |  |             |
#                       |  |  10.S.0.2   |  |             |
#                       |  +-------------+  |             |
#                    backends            backends      backends
#                    10.1.1.N            10.2.1.N      10.3.1.N
#
# Each 10.S.X.Y has the twin fd00:S::X:Y. The router sends the VIPs, 192.0.2.0/24 and
# 2001:db8:ffff::/64, to the balancer's eth0. Every backend holds them too, and answers straight
# through the router. Every link has the MTU $LAB_MTU.
#
# Callers run under `set -e`, and start and stop processes from their main shell.

LAB_SOURCE=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
LAB_BUILD=$(cd "$LAB_SOURCE/../.." && realpath -m "${BUILD:-build}")
LAB_MTU=1500
PATH=$PATH:/usr/sbin:/sbin
declare -gA LAB_PIDS=()

# lab_wait COMMAND...: repeats the command until it succeeds, for LAB_PATIENCE seconds at most.
lab_wait() {
	local deadline=$((SECONDS + ${LAB_PATIENCE:-20}))

	until "$@" >"$LAB/last-try" 2>&1; do
		if ((SECONDS > deadline)); then
			echo "gave up waiting for: $*" >&2
			cat "$LAB/last-try" >&2
			return 1
		fi
		sleep 0.02
	done
}

# lab_in HOST COMMAND...
lab_in() {
	ip netns exec "$LAB_NAME-$1" "${@:2}"
}

# lab_ip HOST: runs the ip(8) commands on standard input.
lab_ip() {
	ip -netns "$LAB_NAME-$1" -batch -
}

# lab_spawn JOB HOST COMMAND...: runs in the background, with its output in $LAB/JOB.log.
lab_spawn() {
	: >"$LAB/$1.log"
	# BATS waits for every process that holds descriptor 3.
	ip netns exec "$LAB_NAME-$2" "${@:3}" <&0 >>"$LAB/$1.log" 2>&1 3>&- &
	LAB_PIDS[$1]=$!
	disown
}

# lab_ended JOB. Asking for the parent rules out a stranger that was given the same id.
lab_ended() {
	! grep -qsx "PPid:.$$" "/proc/${LAB_PIDS[$1]}/status"
}

# lab_kill JOB [SIGNAL]
lab_kill() {
	lab_ended "$1" || kill -s "${2:-KILL}" "${LAB_PIDS[$1]}" 2>/dev/null || true
	lab_wait lab_ended "$1"
}

# lab_attach HOST INTERFACE PROGRAM
lab_attach() {
	lab_ip "$1" <<<"link set $2 xdpdrv object $LAB_BUILD/scripts/lab/$3.bpf.o section xdp.frags"
}

lab_add_host() {
	ip netns add "$LAB_NAME-$1"
	lab_in "$1" sysctl -q net.ipv6.conf.{all,default}.accept_dad=0 \
		net.ipv4.conf.{all,default}.rp_filter=0 "${@:2}"
	lab_ip "$1" <<<"link set lo up"
}

# lab_plug HOST INTERFACE SEGMENT X Y: joins a bridge as 10.SEGMENT.X.Y.
lab_plug() {
	lab_ip router <<-EOF
		link add $1-$2 mtu $LAB_MTU type veth peer $2 mtu $LAB_MTU netns $LAB_NAME-$1
		link set $1-$2 master bridge$3 up
	EOF
	lab_ip "$1" <<-EOF
		address add 10.$3.$4.$5/16 dev $2
		address add fd00:$3::$4:$5/64 dev $2 nodad
		link set $2 up
	EOF
}

lab_add_router() {
	local segment

	lab_add_host router net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
	for segment in 1 2 3; do
		# Without an address of its own, a bridge changes it as ports come.
		lab_ip router <<-EOF
			link add bridge$segment address 02:00:00:00:0$segment:01 type bridge mcast_snooping 0
			address add 10.$segment.0.1/16 dev bridge$segment
			address add fd00:$segment::1/64 dev bridge$segment nodad
			link set bridge$segment up
		EOF
	done
	lab_ip router <<-EOF
		route add 192.0.2.0/24 via 10.1.0.2
		route add 2001:db8:ffff::/64 via fd00:1::2
	EOF
}

lab_add_clients() {
	lab_add_host clients
	lab_ip router <<-EOF
		link add clients mtu $LAB_MTU type veth peer eth0 mtu $LAB_MTU netns $LAB_NAME-clients
		address add 10.0.0.1/24 dev clients
		address add fd00::1/64 dev clients nodad
		link set clients up
		route add 100.64.0.0/10 via 10.0.0.2
		route add 2001:db8:1000::/36 via fd00::2
	EOF
	lab_ip clients <<-EOF
		address add 10.0.0.2/24 dev eth0
		address add fd00::2/64 dev eth0 nodad
		link set eth0 up
		route add default via 10.0.0.1
		route add default via fd00::1
		route add local 100.64.0.0/10 dev lo
		route add local 2001:db8:1000::/36 dev lo
	EOF
	# XDP would forward a checksum that was left for the hardware as it is.
	lab_in clients ethtool --offload eth0 tx off >/dev/null
}

lab_add_balancer() {
	lab_add_host balancer
	lab_plug balancer eth0 1 0 2
	lab_plug balancer eth1 2 0 2
	lab_attach router balancer-eth0 pass
	lab_attach router balancer-eth1 pass
	lab_ip balancer <<-EOF
		route add default via 10.1.0.1
		route add default via fd00:1::1
	EOF
}

# lab_serve HOST...: starts the application on each, as the job HOST.
lab_serve() {
	local host

	for host; do
		lab_spawn "$host" "$host" "$LAB_SOURCE/server.py" "$host" "$LAB/received" </dev/null
	done
	for host; do
		lab_wait grep -q listening "$LAB/$host.log"
	done
}

# lab_add_machines SEGMENT wN...: they run the application, and are not yet set up for a service.
lab_add_machines() {
	local host

	for host in "${@:2}"; do
		# The strict filter is the default of many distributions, and the harder case.
		lab_add_host "$host" net.ipv4.conf.{all,default}.rp_filter=1
		lab_plug "$host" eth0 "$1" 1 "${host#w}"
		lab_ip "$host" <<-EOF
			route add default via 10.$1.0.1
			route add default via fd00:$1::1
		EOF
	done
	lab_serve "${@:2}"
}

# lab_set_up HOST ARGUMENT...: runs what `backend setup ARGUMENT...` prints for $LAB/shardlb.yaml.
lab_set_up() {
	"$LAB_BUILD/shardlb" --config "${LAB_FILE:-$LAB/shardlb.yaml}" backend setup "${@:2}" \
		>"$LAB/setup.sh"
	PATH=$LAB_BUILD:$PATH lab_in "$1" sh -e <"$LAB/setup.sh"
}

# lab_add_backends SEGMENT wN...: machines that are ready for any l2 service on the first two VIPs.
lab_add_backends() {
	local host

	lab_add_machines "$@"
	for host in "${@:2}"; do
		LAB_FILE=$LAB_SOURCE/vips.yaml lab_set_up "$host" vips
	done
}

# Makes everything but the backends, under a name of its own so that labs can run side by side.
lab_up() {
	LAB=$(mktemp --directory --tmpdir shardlb-XXXXXX)
	LAB_NAME=${LAB##*/}
	# `ip netns exec` hides /sys/fs/bpf, from libxdp too.
	export LIBXDP_BPFFS=$LAB/bpf
	mkdir "$LAB/bpf"
	mount -t bpf bpf "$LAB/bpf"
	touch "$LAB/received"
	echo 1024 >"$LAB/port"
	lab_add_router
	lab_add_clients
	lab_add_balancer
}

# Also undoes a lab_up that was cut short.
lab_down() {
	local job namespace status=0

	[[ -d ${LAB:-} ]] || return 0
	# LeakSanitizer looks only at a process that exits.
	for job in "${!LAB_PIDS[@]}"; do
		if [[ ${SANITIZED:-} && $job == daemon* ]] && ! lab_ended "$job"; then
			kill -s CONT "${LAB_PIDS[$job]}"
			lab_kill "$job" TERM || status=1
		fi
	done
	for job in "${!LAB_PIDS[@]}"; do
		lab_kill "$job"
	done
	for namespace in "/run/netns/${LAB##*/}"-*; do
		[[ -e $namespace ]] || continue
		ip netns pids "${namespace##*/}" | xargs --no-run-if-empty kill -KILL || true
		ip netns delete "${namespace##*/}"
	done
	if mountpoint -q "$LAB/bpf"; then
		umount "$LAB/bpf"
	fi
	rm -r "$LAB"
	return $status
}

# The CLI, connected to the lab's daemon.
shardlb() {
	"$LAB_BUILD/shardlb" --socket "$LAB/control" "$@"
}

# lab_start_daemon [OPTION...]: runs $LAB/shardlb.yaml as the job `daemon`.
# shellcheck disable=SC2120 # most callers need none
lab_start_daemon() {
	lab_spawn daemon balancer "$LAB_BUILD/shardlbd" --config "$LAB/shardlb.yaml" \
		--socket "$LAB/control" --state-dir "$LAB/state" --pin-dir "$LAB/bpf/shardlb" \
		"$@" </dev/null
	lab_wait lab_daemon_settled
	if lab_ended daemon; then
		cat "$LAB/daemon.log" >&2
		return 1
	fi
}

lab_daemon_settled() {
	lab_ended daemon || shardlb --json status | grep -q '"generation"'
}

# lab_health_is SERVICE HEALTH [BACKEND...]: of those named, or else of all.
lab_health_is() {
	shardlb --json backend list "$1" | jq --null-input --exit-status --arg health "$2" '
		input | map({(.name): .health}) | add | debug
		| [.[if $ARGS.positional == [] then keys[] else $ARGS.positional[] end]]
		| all(. == $health)' --args "${@:3}" >/dev/null
}

# lab_tenants 4|6 COUNT: an address from each of so many /24s or /48s.
lab_tenants() {
	awk -v family="$1" -v count="$2" 'BEGIN {
		for (n = 0; n < count; n++)
			if (family == 4)
				printf "100.%d.%d.1\n", 64 + n / 256, n % 256
			else
				printf "2001:db8:%x::1\n", 4096 + n
	}'
}

# lab_ports COUNT: the first of so many unused source ports. A port that the kernel picks may
# repeat, and so continue an earlier UDP flow.
lab_ports() {
	local port

	port=$(<"$LAB/port")
	echo $((port + $1)) >"$LAB/port"
	echo "$port"
}

# lab_ask KIND ADDRESS ROUNDS [OPTION...]: new flows from each source on standard input.
lab_ask() {
	lab_in clients "$LAB_SOURCE/client.py" "$1" "$2" --port "$(lab_ports "$3")" --rounds "${@:3}"
}
