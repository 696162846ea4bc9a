"""The ICMP that the balancer sends, and the ICMP errors that it takes to a backend."""
import itertools
import time

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import (ICMPv6EchoReply, ICMPv6EchoRequest, ICMPv6ND_NS, ICMPv6Unknown,
                                IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, fragment6)
from scapy.layers.l2 import Dot1Q, Ether
from scapy.utils import checksum

import spec
import traffic
from frames import (DATAGRAM, ETHER, EXTENSIONS, GUE, IPIP, LINKS, MODES, OPTIONS, V4, V6, answer,
                    assert_forwarded, assert_too_big, assert_untouched, framed, pattern, set_mtu,
                    sized, start_modes)
from lab import (DROP, MAC, MTU, PASS, PORT, TX, VIP, VIP6, address_of, ip, pool, service, wait_for)
from meter import count_passed
from traffic import CLIENT, CLIENT6, Flow, many_tenants, mixed

ROUTERS = {VIP: ["203.0.113.1", "100.64.7.1"], VIP6: ["2001:db8:aa::1", "2001:db8:bb::1"]}
ERROR_TYPES = {VIP: [3, 11, 12], VIP6: [1, 2, 3, 4]}
NO_SINGLE_HOSTS = [
    *(ETHER / IP(src=source, dst=VIP)
      for source in ("0.0.0.0", "127.0.0.1", "224.0.0.1", "239.1.2.3", "255.255.255.255")),
    *(ETHER / IPv6(src=source, dst=VIP6) for source in ("::", "::1", "ff02::1")),
    *(Ether(dst=MAC, src=mac) / network
      for mac in ("01:00:5e:00:00:01", "ff:ff:ff:ff:ff:ff") for network in (V4, V6))]
# The data path's clock moves in jiffies.
COARSENESS = 0.02


def reply_to(flow, **fields):
    """A packet that the flow's backend sent."""
    network = (IPv6 if flow.vip == VIP6 else IP)(src=flow.vip, dst=flow.source, **fields)
    return network / (TCP if flow.protocol == traffic.TCP else UDP)(sport=flow.port,
                                                                    dport=flow.sport)


def shortest(quoted):
    return bytes(quoted)[:len(quoted) - len(quoted.lastlayer()) + 8]


def error(vip, quote, router=None, kind=3, **fields):
    router = router or ROUTERS[vip][0]
    if vip == VIP6:
        return (IPv6(src=router, dst=vip, nh=58, **fields)
                / ICMPv6Unknown(type=kind, msgbody=bytes(4) + bytes(quote)))
    return IP(src=router, dst=vip, **fields) / ICMP(bytes([kind]) + bytes(7) + bytes(quote))


def error_about(flow, router=None, kind=3):
    return error(flow.vip, shortest(reply_to(flow)), router, kind)


def test_every_size_near_the_mtu_is_forwarded_or_answered(lab):
    start_modes(lab)
    tenants, over = itertools.count(), 0
    for mode, vlans in itertools.product(MODES, [(), (17,), (5, 17)]):
        room, link = MTU - mode.overhead, 14 + 4 * len(vlans)
        for size, (source, header) in itertools.product(
                range(room - 8, MTU + 5), [("100.{}.{}.1", 20), ("2001:{}:{}::1", 40)]):
            # Each is another tenant's, since one may have only so many answers.
            flow = Flow(source.format(*divmod(next(tenants), 256)), port=mode.port, vlans=vlans,
                        payload=bytes(size - header - 20))
            verdict, output = lab.inject(flow.first())
            if size <= room:
                assert (verdict, len(output)) == (TX, 14 + size + mode.overhead)
            elif verdict == TX:
                assert output[link + header + 4:][:4] == room.to_bytes(4, "big")
            over += size > room
    events = lab.events()
    assert lab.drops() == {"too_big": over} and sum(events.values()) == over
    assert events["too_big_sent"] >= 1000


def test_too_big_names_the_room_and_quotes_the_packet(lab):
    start_modes(lab)
    links = itertools.cycle(LINKS)
    networks = [IP(src=CLIENT, dst=VIP, flags="DF", tos=0xb9, ttl=3), OPTIONS,
                IPv6(src=CLIENT6, dst=VIP6, tc=0xb9, fl=0xfffff, hlim=3), EXTENSIONS]
    for mode in MODES:
        room = MTU - mode.overhead
        for network in networks:
            headers = network / UDP(dport=mode.port)
            for size in (room - 1, room):
                assert_forwarded(lab, mode, sized(headers, size), next(links))
            for size in (room + 1, MTU + 2):
                assert_too_big(lab, sized(headers, size), room, next(links))
        assert lab.counters(CLIENT, mode.name)["dropped"] == 4
        assert lab.backends(mode.name)["w0"]["packets"] == 8
    assert (lab.drops(), lab.events()) == ({"too_big": 48}, {"too_big_sent": 48})

    # On a narrow path, a packet that is too big can be short enough to quote whole.
    ip("route replace 10.2.0.0/16 via 10.0.0.1 mtu 552")
    room, probe = 552 - GUE.overhead, Flow("100.64.0.1", port=GUE.port, payload=bytes(1000)).first()
    wait_for(lambda: len(lab.inject(probe)[1]) < len(probe))
    for network, size in [*((V4, size) for size in (room + 1, 546, 547, 548, 549)),
                          *((V6, size) for size in (room + 1, 1230, 1231, 1232, 1233))]:
        assert_too_big(lab, sized(network / UDP(dport=GUE.port), size), room, next(links))


def test_too_big_is_not_sent_where_it_is_forbidden_nor_too_often(lab):
    lab.start(service(pool(1)))
    unanswered = [sized(headers / DATAGRAM, 14 + MTU) for headers in NO_SINGLE_HOSTS]
    unanswered += [ETHER / error(flow.vip, sized(reply_to(flow), MTU - 28))
                   for flow in (Flow(), Flow(CLIENT6))]
    for frame in unanswered:
        assert_untouched(lab, frame, DROP)
    assert (lab.drops(), lab.events()) == ({"too_big": len(unanswered)}, {})

    def flood(flows, rate, burst):
        frames = [flow._replace(payload=bytes(MTU)).first() for flow in flows]
        start = time.monotonic()
        answered = count_passed(lab, frames)
        assert burst <= answered <= burst + rate * (time.monotonic() - start + COARSENESS) + 1
        return answered

    # Both families, and any address, draw on the one tenant's answers.
    lab.reload(service(pool(1)), tenants=[{"name": "north",
                                           "prefixes": ["100.0.0.0/8", "2001:db8:18::/48"]}])
    answered = flood(many_tenants(500) + 500 * [Flow("2001:db8:18::7")], 200, 50)
    assert_too_big(lab, sized(V4 / DATAGRAM, MTU), MTU - 20)
    wait_for(lambda: count_passed(lab, [Flow(payload=bytes(MTU)).first()]))
    lab.reload(service(pool(1)))
    answered += flood(20 * many_tenants(300), 10000, 1000)
    sent = lab.drops()["too_big"] - len(unanswered)
    assert sent >= 7002
    assert lab.events() == {"too_big_sent": answered + 2, "too_big_limited": sent - answered - 2}


def test_the_checksum_of_too_big_holds_where_its_sum_carries_last(lab):
    """The payload's first word moves the sum to both sides of zero, in either byte order."""
    def answer_check(flow, word):
        frame = flow._replace(payload=word.to_bytes(2, "big") + b"\xff" * MTU).first()
        verdict, output = lab.inject(frame)
        assert verdict == TX
        if flow.vip == VIP:
            assert checksum(output[14:34]) == checksum(output[34:]) == 0
        else:
            assert checksum(output[22:] + output[18:20] + b"\0\x3a") == 0
        return int.from_bytes(output[36:38] if flow.vip == VIP else output[56:58], "big")

    lab.start(service(pool(1)))
    for flow in many_tenants(8) + [Flow(f"2001:db8:{number}:ffff::ffff") for number in range(8)]:
        start = answer_check(flow, 0)
        checks = {answer_check(flow, (start + step * unit) % 0xffff)
                  for step in range(-10, 10) for unit in (1, 256)}
        assert {1, 0x100, 0xfeff, 0xfffe} < checks


def test_the_checksums_of_an_echo_reply_hold_for_every_sum(lab):
    """The source sweeps the IP header's sum, and the identifier the message's."""
    lab.start(service(pool(1)))
    frames = [bytearray(bytes(ETHER / IP(src=source, dst=VIP) / ICMP()))
              for source in ("10.0.0.0", "100.253.0.0")]
    for frame, number in itertools.product(frames, range(65536)):
        frame[28:30] = frame[38:40] = number.to_bytes(2, "big")
        frame[36:38] = checksum(frame[34:36] + frame[38:]).to_bytes(2, "big")
        verdict, output = lab.inject(frame)
        assert (verdict, checksum(output[14:34]), checksum(output[34:])) == (TX, 0, 0), number


def test_a_ping_of_a_vip_is_answered_and_other_icmp_passes(lab):
    def assert_answered(network, data, link, trailer=b"", **fields):
        request, reply = ((ICMP(**fields), ICMP(type=0, **fields)) if network.version == 4
                          else (ICMPv6EchoRequest(**fields), ICMPv6EchoReply(**fields)))
        packet = bytes(network / request / data)
        assert lab.inject(framed(packet, link) + trailer) == (
            TX, answer(packet, reply / data, link))
        answered.append(packet)

    set_mtu(lab, 9000)
    lab.start(service(pool(1)), service(pool(1), "dns", listen=["udp://192.0.2.53:53"]))
    answered, links = [], itertools.cycle(LINKS)
    networks = [V4, OPTIONS, IP(src=CLIENT, dst="192.0.2.53", ttl=1), V6, EXTENSIONS]
    for network, length in itertools.product(networks, (0, 1, 56, 1473, 3500, 8700)):
        assert_answered(network, pattern(length), next(links), id=length, seq=0xfffe)
    for network, trailer in itertools.product([V4, V6], (18, 5000)):
        assert_answered(network, b"", next(links), b"\xee" * trailer, id=7)

    host, host6 = IP(src=CLIENT, dst="10.0.0.2"), IPv6(src=CLIENT6, dst="fd00::2")
    for packet in [
            host / ICMP(), host6 / ICMPv6EchoRequest(), V4 / ICMP(type=0), V4 / ICMP(type=13),
            V6 / ICMPv6EchoReply(), V6 / ICMPv6ND_NS(tgt=VIP6),
            IP(src=CLIENT, dst=VIP, proto=58) / bytes([128, 0, 0, 0, 0, 0, 0, 0]),
            IPv6(src=CLIENT6, dst=VIP6, nh=1) / bytes(ICMP()),
            *fragment(V4 / ICMP() / bytes(ICMP()) / (300 * bytes(ICMP())), 1000),
            *fragment6(V6 / IPv6ExtHdrFragment() / ICMPv6EchoRequest(data=bytes(2000)), 1280)]:
        assert_untouched(lab, ETHER / packet, PASS)
    assert (lab.drops(), lab.events()) == ({}, {"echo": len(answered)})

    refused = [headers / (ICMP() if IP in headers else ICMPv6EchoRequest())
               for headers in NO_SINGLE_HOSTS]
    for frame in [*refused, ETHER / IP(src=CLIENT, dst=VIP, len=29) / ICMP(),
                  ETHER / IP(src=CLIENT, dst=VIP, ttl=0) / ICMP()]:
        assert_untouched(lab, frame, DROP)
    assert lab.drops() == {"malformed": len(refused) + 1, "ttl_expired": 1}
    assert lab.tracked() == 0

    # Around the checksums 0 and 0xffff, of which only the second suits a message of zeros.
    for number in (1, 0xf7fe, 0xf7ff, 0xf800, 0xfffe, 0):
        assert_answered(V4, b"", ETHER, id=number)


def assert_taken_to(lab, backend, packet, link=ETHER):
    assert_forwarded(lab, IPIP._replace(address=address_of(backend)), packet, link)


def test_an_error_reaches_the_quoted_flows_backend_with_or_without_state(lab):
    lab.start(service(pool(40), shard={"size": 4}))
    shards = {client: lab.reach(client)["shard"] for client in (CLIENT, CLIENT6)}
    hashed = {flow: spec.choose(flow, shards[flow.source]) for flow in mixed(16)}
    links, sent = itertools.cycle(LINKS), 0
    for flow, backend in hashed.items():
        quoted = reply_to(flow)
        if flow.vip == VIP:
            alert = [IPOption_Router_Alert()]
            packets = [error(VIP, shortest(reply_to(flow, options=alert, flags="MF", len=1500))),
                       error(VIP, shortest(reply_to(flow, ttl=0)), options=alert, tos=0xc0)]
        else:
            chained = (IPv6(src=VIP6, dst=flow.source, plen=1400, hlim=0) / IPv6ExtHdrDestOpt()
                       / IPv6ExtHdrFragment(m=1) / quoted.payload)
            packets = [error(VIP6, shortest(chained)),
                       IPv6(src=ROUTERS[VIP6][0], dst=VIP6) / IPv6ExtHdrDestOpt(nh=58)
                       / error_about(flow).payload]
        packets += [error(flow.vip, sized(quoted, 548), flow.source)]
        packets += [error_about(flow, router, kind) for kind, router in
                    zip(ERROR_TYPES[flow.vip], itertools.cycle(ROUTERS[flow.vip]))]
        for packet in packets:
            assert_taken_to(lab, backend, packet, next(links))
        sent += len(packets)
    assert lab.tracked() == 0

    # Only their entries lead to the backends of these flows.
    lab.reload(service(pool(40), shard={"size": 4}, idle={"udp": "1h"}))
    assert {flow: lab.connect(flow) for flow in hashed} == hashed
    lab.drain(*set(hashed.values()))
    for flow, backend in hashed.items():
        assert_taken_to(lab, backend, error_about(flow))
    assert (lab.drops(), lab.events()) == ({}, {"icmp_error": sent + len(hashed)})


def test_an_error_is_its_senders_and_keeps_no_flow_alive(lab):
    router = ROUTERS[VIP][0]
    lab.start(service(pool(40), shard={"size": 4}, idle={"udp": "1s"}))
    for flow in (Flow(), Flow(CLIENT6)):
        packet = error_about(flow)
        assert lab.route(ETHER / packet)
        assert lab.counters(packet.src) == {"packets": 1, "bytes": len(packet)}
        assert lab.counters(flow.source) == {}

    flow = Flow(protocol=traffic.UDP)
    frame = framed(error_about(flow))
    first = lab.connect(flow)
    lab.drain(first)
    wait_for(lambda: lab.route(frame) != first, 20)
    lab.enable(first)

    lab.cli("tenant", "limit", "api", CLIENT, "--packets-per-second", "1", "--burst", "5s")
    lab.cli("tenant", "limit", "api", router, "--packets-per-second", "1", "--burst", "20s")
    assert 20 <= count_passed(lab, 100 * [frame]) < 100
    assert lab.drops().keys() == {"packet_budget"}
    assert lab.counters(router)["dropped"] == lab.drops()["packet_budget"]
    assert lab.route(ETHER / error_about(flow, ROUTERS[VIP][1])) == first
    assert count_passed(lab, 5 * [flow.next()]) == 5


def test_an_error_follows_a_flow_that_its_tag_placed(lab):
    def tagged(port, **tag):
        return service(pool(60), tag["from"], port, shard={"size": 2},
                       identify={"tag": {**tag, "trusted": [CLIENT, CLIENT6]}})

    lab.start(tagged(1, **{"from": "vlan"}), tagged(2, **{"from": "vni"}),
              tagged(3, kind=253, **{"from": "tcp-option"}))
    for source, tag in itertools.product([CLIENT, CLIENT6], range(1, 4)):
        flow = Flow(source, port=1, vlans=(tag,))
        frame = ETHER / Dot1Q(vlan=tag) / error_about(flow)
        assert lab.route(frame) == lab.connect(flow) == lab.route(frame)

        flow = Flow(source, protocol=traffic.UDP, port=2, payload=bytes([8, 0, 0, 0, 0, 0, tag, 0]))
        frame = ETHER / error(flow.vip, reply_to(flow) / flow.payload)
        assert lab.route(frame) == lab.connect(flow) == lab.route(frame)

        # Only the SYN tells this flow's tenant.
        flow = Flow(source, tag, port=3)
        frame = ETHER / error_about(flow)
        assert lab.route(frame) is None
        assert lab.route(flow.first(bytes([253, 3, tag]))) == lab.route(frame)
    assert lab.drops() == {"tag_untracked": 6}


def test_an_error_about_anything_else_passes(lab):
    lab.start(service(pool(1)), service(pool(1), "dns", listen=["udp://192.0.2.53:53"]))
    packets = []
    for flow, network, host in [(Flow(), IP, "10.0.0.2"), (Flow(CLIENT6), IPv6, "fd00::2")]:
        vip, quoted = flow.vip, reply_to(flow)
        to_host = error_about(flow)
        to_host.dst = host
        packets += [
            to_host, error_about(flow._replace(port=22)), error(vip, flow.first()[14:]),
            error(vip, network(src=host, dst=flow.source) / quoted.payload),
            error(vip, network(src=vip, dst=flow.source) / TCP(sport=flow.sport, dport=PORT)),
            error(vip, network(src=vip, dst=flow.source) / ICMP()),
            error(vip, reply_to(Flow(CLIENT6 if vip == VIP else CLIENT))),
            *(error(vip, shortest(quoted)[:-cut]) for cut in (5, 8, 9, 28)),
            *(error_about(flow, kind=kind) for kind in ([4, 5] if vip == VIP else [0, 5, 137]))]
    packets += [
        error(VIP, IP(src="192.0.2.53", dst=CLIENT) / UDP(sport=53)),
        error(VIP, reply_to(Flow(), frag=1)), error(VIP, reply_to(Flow(), ihl=4)),
        error(VIP, reply_to(Flow()), flags="MF"),
        error(VIP6, IPv6(src=VIP6, dst=CLIENT6) / IPv6ExtHdrFragment(offset=1) / TCP(sport=PORT))]
    for packet in packets:
        assert_untouched(lab, ETHER / packet, PASS)
    assert lab.drops() == lab.events() == {}
    for flow in (Flow(), Flow(CLIENT6)):
        assert_untouched(lab, ETHER / error(flow.vip, shortest(reply_to(flow))[:-1]), DROP)
    assert lab.drops() == {"malformed": 2}
