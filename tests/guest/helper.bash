# shellcheck shell=bash
# The guest is emulated and slow, so each test tells a whole story in one small lab.
# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/../e2e/helper.bash"
export LAB_PATIENCE=120
# shellcheck disable=SC2034 # for the tests
CHECK="check: {interval: 1s, timeout: 30s, rise: 1}"

# plug_virtio NIC: the guest's eth1 or eth2 takes the place of the balancer's eth0. The guest's
# eth0, on the same hub, takes that of the router's end.
plug_virtio() {
	modprobe --remove virtio_net
	modprobe virtio_net
	lab_ip router <<<"link delete balancer-eth0"
	ip -batch - <<-EOF
		link set eth0 netns $LAB_NAME-router name balancer-eth0
		link set $1 netns $LAB_NAME-balancer name eth0
	EOF
	lab_ip router <<<"link set balancer-eth0 mtu $LAB_MTU master bridge1 up"
	lab_ip balancer <<-EOF
		link set eth0 mtu $LAB_MTU up
		address add 10.1.0.2/16 dev eth0
		address add fd00:1::2/64 dev eth0 nodad
		route add default via 10.1.0.1
		route add default via fd00:1::1
	EOF
}

# How the kernel runs XDP on the balancer's eth0: xdp (natively), xdpgeneric, or nothing.
mode_of_eth0() {
	lab_in balancer ip link show eth0 | awk 'NR == 1 && $6 ~ /^xdp/ { print $6 }'
}

# Prints why the daemon will not start.
refusal() {
	local status=0

	lab_in balancer timeout "$LAB_PATIENCE" "$LAB_BUILD/shardlbd" --config "$LAB/shardlb.yaml" \
		--socket "$LAB/control" --state-dir "$LAB/state" --pin-dir "$LAB/bpf/shardlb" 2>&1 ||
		status=$?
	same $status 1
}

# serves tcp|udp|upload BACKEND...: requests to both VIPs are answered, by exactly these.
serves() {
	local family vips=([4]="$VIP" [6]="$VIP6")

	for family in 4 6; do
		forget
		lab_tenants $family 8 | ask "$1" "${vips[family]}" 1 --timeout "$LAB_PATIENCE"
		same "$(receivers)" "${*:2}"
	done
}

# has_loaded PROGRAM...: of shardlb's programs, the kernel has exactly these, and only one state.
# With none, it has no map and no pin either.
has_loaded() {
	same "$(bpftool prog show | grep -o 'name shardlb[a-z_]*' | cut -c 6- | sort | xargs)" "$*" &&
		same "$(bpftool map show | grep -c 'name shardlb_state')" $(($# > 0)) &&
		{ (($#)) || same "$(find "$LAB/bpf/shardlb" 2>/dev/null)" ""; }
}

# follow MESSAGE: runs the commands that it quotes.
follow() {
	lab_in balancer sh -ec "$(tail -n 1 <<<"$1" | cut -d '`' -f 2)"
}
