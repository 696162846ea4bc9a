#!/usr/bin/env bats
# Every mode and family pair, to backends that `backend setup` readied. Those beyond the router can
# be reached only by a tunnel.

# shellcheck source=tests/e2e/helper.bash
source "$BATS_TEST_DIRNAME/helper.bash"

BULK=100000000

# carries_bulk 4|6 ADDRESS
carries_bulk() {
	local kind

	for kind in upload download; do
		lab_tenants "$1" 1 | ask $kind "$2" 1 --size "$BULK"
	done
}

# serves_all BACKEND...: in both families of client, with no packet too big.
serves_all() {
	local family address

	start
	for family in 4 6; do
		address=$VIP
		((family == 4)) || address=$VIP6
		stays_in_shards api "$address" 40 1
		same "$(receivers)" "$*"

		# Uploads fill whole packets.
		forget
		lab_tenants "$family" 40 | ask upload "$address" 1
		same "$(receivers)" "$*"
		carries_bulk "$family" "$address"
	done
	same "$(counter drops.too_big)" 0
	same "$(counter events.too_big_sent)" 0
}

# tunnels_to FORWARD NEAR FAR: to a backend on the link and one behind the gateway.
tunnels_to() {
	lab_add_machines 1 w1
	lab_add_machines 3 w2
	configure eth0
	service api 1 "forward: $1" "gue_port: 7000" "shard: {size: 1}"
	backends "$2" w1
	backends "$3" w2
	decapsulate w1 w2
	serves_all w1 w2

	# Without its end of the tunnel, a backend on the link gets nothing either.
	lab_in w1 "$LAB_BUILD/shardlb" decapsulate eth0 --off
	forget
	lab_tenants 4 16 | lab_ask udp $VIP 1 --timeout 0.2 >/dev/null || true
	lab_wait has_received 1
	run ! grep '^w1 ' "$LAB/received"
}

@test "l2 carries IPv4 and IPv6 to backends of both families" {
	lab_add_machines 1 w1 w2
	configure eth0
	service api 1 "shard: {size: 1}"
	backends 10.1.1. w1
	backends fd00:1::1: w2
	lab_set_up w1 api w1
	lab_set_up w2 api w2
	serves_all w1 w2

	# The same again through the other backend.
	shardlb backend remove api "$(members shard)" --shrink --force
	carries_bulk 4 $VIP
	carries_bulk 6 "$VIP6"
}

@test "ipip carries IPv4 and IPv6 inside IPv4" {
	tunnels_to ipip 10.1.1. 10.3.1.
}

@test "ipip carries IPv4 and IPv6 inside IPv6" {
	tunnels_to ipip fd00:1::1: fd00:3::1:
}

@test "gue carries IPv4 and IPv6 inside IPv4" {
	tunnels_to gue 10.1.1. 10.3.1.
}

@test "gue carries IPv4 and IPv6 inside IPv6" {
	tunnels_to gue fd00:1::1: fd00:3::1:
}

@test "one pool mixes l2 and tunnelled backends, and an l2 backend off the link is down" {
	prepare_mixed
	BULK=1000000 serves_all w1 w2 w3

	shardlb backend add api w4 --address 10.3.1.4
	lab_wait lab_health_is api down w4
	contains "$(shardlb backend list api w4)" "behind the gateway 10.1.0.1"
}

@test "a backend's set-up can run again, serves two services, and spares its other traffic" {
	lab_add_machines 3 w1
	configure eth0
	service api 1 "forward: ipip"
	backends 10.3.1. w1
	service web 2 "forward: gue" "gue_port: 7000"
	backends fd00:3::1: w1
	for round in 1 2; do
		decapsulate w1
		lab_set_up w1 web --decapsulator --from fd00:1::/64 --interface eth0
		{
			lab_in w1 ip -brief address
			lab_in w1 nft list ruleset
			lab_in w1 "$LAB_BUILD/shardlb" decapsulate eth0
		} >"$LAB/round-$round"
	done
	diff "$LAB"/round-{1,2}
	start
	lab_wait lab_health_is web up

	for address in 192.0.2.{1,2} 10.3.1.1; do
		ask upload "$address" 1 <<<"$TENANT"
	done
	same "$(counter drops.too_big)" 0
	same "$(for address in 192.0.2.{1,2} 2001:db8:ffff::{1,2} 10.3.1.1; do
		lab_in clients python3 -c 'import socket, sys
with socket.create_connection((sys.argv[1], 80), 10) as connection:
    print(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) + 12)  # timestamps' "$address"
	done | xargs)" "1440 1408 1420 1388 1460"
	contains "$(lab_in w1 ip route get "$TENANT")" "src 10.3.1.1"
	contains "$(lab_in w1 ip route get 2001:db8:fffe::1)" "src fd00:3::1:1"
	same "$(shardlb backend setup web)" "$(offline backend setup web)"
}

@test "set-up loosens a strict filter only where clients come in off the default route" {
	lab_add_machines 3 w1 w2
	lab_add_machines 1 w3
	lab_plug w1 eth1 1 1 1
	lab_plug w2 eth1 1 1 2
	configure eth0
	service api 1 "shard: {size: 1}"
	backends 10.1.1. w1 w2 w3
	lab_in w2 sysctl -q net.ipv4.conf.{all,eth1}.rp_filter=0
	for host in w1 w2 w3; do
		lab_set_up $host api
	done
	start
	stays_in_shards api $VIP 40 1
	same "$(receivers)" "w1 w2 w3"
	same "$(lab_in w1 sysctl -n net.ipv4.conf.{all,eth0,eth1}.rp_filter | xargs)" "1 1 2"
	same "$(lab_in w2 sysctl -n net.ipv4.conf.eth1.rp_filter)" 0
	same "$(lab_in w3 sysctl -n net.ipv4.conf.eth0.rp_filter)" 1
}
