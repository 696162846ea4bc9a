"""A datagram's fragments reach one backend, or are counted as dropped."""
import collections
import itertools
import random
import time

from scapy.layers.inet import IP, TCP, UDP, fragment
from scapy.layers.inet6 import (IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop,
                                fragment6)
from scapy.layers.l2 import Dot1Q

import spec
import traffic
from frames import (DATAGRAM, ETHER, LINKS, MODES, OPTIONS, SYN, V4, V6, assert_forwarded,
                    assert_too_big, assert_untouched, entropy, forwarded, framed, start_modes)
from lab import DROP, MTU, PASS, PORT, TX, VIP, pool, service, wait_for
from traffic import CLIENT, CLIENT6, Flow

LIFETIME = 2
# Every later fragment starts with what looks like a header for a service.
DECOY = bytes(UDP(sport=1, dport=PORT, len=8, chksum=0))
numbers = itertools.count(1)


def split(network, transport, size=400, number=None):
    """Three fragments of about this size, and a last one of a single byte."""
    number = number or next(numbers)
    payload = transport / (DECOY * (3 * size // 8))[len(transport) - 3 * size:] / b"!"
    if network.version == 4:
        packet = network / payload
        packet.id = number
        return list(map(bytes, fragment(packet, size)))
    headers = network / IPv6ExtHdrFragment(id=number << 16)
    return list(map(bytes, fragment6(headers / payload, len(headers) + size)))


def routes(lab, packets, link=ETHER):
    return [lab.route(frame) for frame in [framed(packet, link) for packet in packets]]


def test_later_fragments_follow_the_first_in_any_order(lab):
    start_modes(lab)
    chance, links, flows = random.Random(1), itertools.cycle(LINKS), collections.Counter()
    for mode, network in itertools.product(MODES, [V4, OPTIONS, V6, V6 / IPv6ExtHdrHopByHop()]):
        transport = chance.choice([UDP, TCP])(sport=next(numbers), dport=mode.port)
        # A SYN counts as a flow each time, and this one is sent twice.
        flows[mode, network.src] += 2 if TCP in transport else 1
        # In IPv6, later fragments then name this header, and not the protocol.
        inner = IPv6ExtHdrDestOpt() / transport if IPv6ExtHdrHopByHop in network else transport
        (first, *later), link = split(network, inner), next(links)
        packets = [first, *chance.sample(later, len(later)), later[0]]
        results = [lab.inject(frame) for frame in [framed(packet, link) for packet in packets]]
        keyed = assert_forwarded(lab, mode, network / transport, link)
        assert len(later[-1]) % 8 in (1, 5) and entropy(mode, results[0][1]) == keyed
        assert results == [(TX, forwarded(mode, packet, *keyed)) for packet in packets]
    for (mode, client), count in flows.items():
        counters = lab.counters(client, mode.name)
        assert (counters["packets"], counters["flows"]) == (12, count)
    # Fragments add no entries. A SYN that is not followed up may have lost its own by now.
    assert 0 < lab.tracked() <= 4 * len(MODES)
    assert lab.drops() == lab.events() == {}


def test_datagrams_are_kept_apart_and_go_with_their_flows(lab):
    lab.start(service(pool(60), shard={"size": 8}))
    flows = [Flow(source, 40000 + protocol, protocol) for protocol in (traffic.UDP, traffic.TCP)
             for source in (CLIENT, "198.51.100.8", "203.0.113.7")]
    flows += [Flow(source, protocol=traffic.UDP) for source in (CLIENT6, "2001:db8:17:1::7")]
    reaches = lab.reaches(flow.source for flow in flows)
    expected = [spec.choose(flow, reach["shard"]) for flow, reach in zip(flows, reaches)]
    assert len(set(expected)) > 5

    # All have the same identification, and are under way at once.
    datagrams = [split((IP if flow.vip == VIP else IPv6)(src=flow.source, dst=flow.vip),
                       (TCP if flow.protocol == traffic.TCP else UDP)(sport=flow.sport, dport=PORT),
                       number=7) for flow in flows]
    assert routes(lab, itertools.chain(*zip(*datagrams))) == 4 * expected

    # An identification that is used again belongs to the new datagram.
    for sport in range(8):
        backend = spec.choose(Flow(sport=sport, protocol=traffic.UDP), reaches[0]["shard"])
        assert routes(lab, split(V4, UDP(sport=sport, dport=PORT), number=7)) == 4 * [backend]

    for network, flow in [(V4, Flow()), (V6, Flow(CLIENT6))]:
        backend = lab.connect(flow)
        lab.drain(backend)
        assert routes(lab, split(network, TCP(sport=flow.sport, dport=PORT, flags="A"))) == (
            4 * [backend])
    assert lab.drops() == {}


def test_later_fragments_count_for_the_tenant_that_the_first_names(lab):
    def tagged(port, **tag):
        return service(pool(60), tag["from"], port, shard={"size": 2},
                       identify={"tag": {**tag, "trusted": [CLIENT, CLIENT6]}})

    lab.start(tagged(1, **{"from": "vlan"}), tagged(2, length=1, **{"from": "udp-payload"}),
              tagged(3, kind=253, **{"from": "tcp-option"}))
    carriers = {
        "vlan": lambda tag: (ETHER / Dot1Q(vlan=tag), UDP(dport=1)),
        "udp-payload": lambda tag: (ETHER, UDP(dport=2) / bytes([tag])),
        "tcp-option": lambda tag: (ETHER, TCP(sport=tag, dport=3, options=[(253, bytes([tag]))])),
    }
    for name, carry in carriers.items():
        shards = {tag: lab.reaches([f"{name}:{tag}"], name)[0]["shard"] for tag in (17, 18)}
        for network in (V4, V6):
            # On different VLANs, even the identification may be the same.
            number = next(numbers) if name == "vlan" else None
            datagrams = [[framed(packet, link) for packet in split(network, transport, 400, number)]
                         for link, transport in map(carry, shards)]
            backends = [lab.route(frame) for frame in itertools.chain(*zip(*datagrams))]
            assert backends == 4 * backends[:2]
            assert backends[0] in shards[17] and backends[1] in shards[18]
        assert [lab.counters(f"{name}:{tag}", name)["packets"] for tag in shards] == [8, 8]
        assert lab.counters(CLIENT, name) == lab.counters(CLIENT6, name) == {}

        lab.cli("tenant", "limit", name, f"{name}:17", "--packets-per-second", "1", "--burst", "5s")
        link, transport = carry(17)
        first, later, *_ = split(V4, transport)
        backends = routes(lab, [first] + 20 * [later], link)
        assert all(backends[:5]) and None in backends
        assert lab.counters(f"{name}:17", name)["dropped"] == backends.count(None)
    assert lab.drops().keys() == {"packet_budget"}


def test_a_later_fragment_without_a_forwarded_first_is_an_orphan(lab):
    def assert_orphans(packets):
        before = lab.drops().get("fragment_orphan", 0)
        for packet in packets:
            assert_untouched(lab, framed(packet), DROP)
        assert lab.drops()["fragment_orphan"] == before + len(packets)

    def assert_refused(reason, first, *later):
        before = lab.drops().get(reason, 0)
        assert_untouched(lab, framed(first), DROP)
        assert_orphans(later)
        assert lab.drops()[reason] == before + 1

    lab.start(service(pool(1)))
    lab.cli("tenant", "block", "api", "203.0.113.7")
    assert_refused("blocked", *split(IP(src="203.0.113.7", dst=VIP), DATAGRAM))
    for network in (V4, V6):
        first, *later = split(network, DATAGRAM)
        assert_orphans(later)
        assert routes(lab, [first, *later]) == 4 * ["w0"]
        # A first fragment must hold the whole transport header (RFC 1858, RFC 7112).
        assert_refused("malformed", *split(network, SYN, 16)[:2])
        for frame in list(map(framed, split(network, UDP(dport=53)))):
            assert_untouched(lab, frame, PASS)

    # Of IPv4's fragments, only the first may be answered (RFC 1122).
    for network, headers in [(V4, 20), (V6, 48)]:
        first, *_ = split(network, DATAGRAM, number=1000)
        _, later, *_ = split(network, DATAGRAM, (MTU - headers) // 8 * 8, number=1000)
        assert lab.route(framed(first)) == "w0"
        if network is V4:
            assert_untouched(lab, framed(later), DROP)
        else:
            assert_too_big(lab, later, MTU - 20)
    assert lab.drops()["too_big"] == 2
    for network, headers in [(V4, 20), (V6, 48)]:
        first, *_, last = split(network, DATAGRAM, (MTU - headers) // 8 * 8)
        assert_too_big(lab, first, MTU - 20)
        assert_orphans([last])


def test_an_entry_lasts_two_seconds_whatever_another_tenant_sends(lab):
    def with_id(frame, number):
        return frame[:18] + number.to_bytes(2, "big") + frame[20:]

    def survives(floods):
        """False if the machine stalled for so long that the entries ran out by themselves."""
        start = time.monotonic()
        assert all(lab.route(with_id(first, number)) for number in range(24))
        for number in range(65536):
            if time.monotonic() > start + LIFETIME / 2:
                break
            for frame in floods:
                lab.inject(with_id(frame, number))
        backends = [lab.route(with_id(later, number)) for number in range(24)]
        if time.monotonic() > start + LIFETIME:
            return False
        assert backends == 24 * ["w0"]
        return True

    def has_expired():
        asked = time.monotonic()
        if lab.route(later):
            assert asked < latest + 1.1 * LIFETIME
            return False
        assert time.monotonic() > earliest + LIFETIME
        return True

    lab.start(service(pool(1)))
    first, later, *_ = map(framed, split(V4, DATAGRAM))
    earliest, _, latest = time.monotonic(), lab.route(first), time.monotonic()
    wait_for(has_expired)
    assert lab.drops() == {"fragment_orphan": 1}

    # A fragment for another port takes an entry too.
    floods = [framed(split(IP(src="203.0.113.7", dst=VIP), transport, 24)[0])
              for transport in (DATAGRAM, TCP(dport=22))]
    wait_for(lambda: survives(floods[:1]))
    wait_for(lambda: survives(floods))
