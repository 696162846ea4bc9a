"""Frame in, verdict and frame out: which packets are a service's, and what becomes of them."""
import collections
import itertools
import os
import re

from scapy.layers.inet import IP, TCP, UDP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import ICMPv6ND_NS, IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, fragment6
from scapy.layers.l2 import ARP, Dot1Q, Ether

from frames import (BACKEND_MAC, DATAGRAM, ETHER, EXTENSIONS, IPIP, L2, LINKS, MODES, OPTIONS,
                    PADDED, SYN, V4, V6, assert_forwarded, assert_too_big, assert_untouched, framed,
                    set_mtu, sized, start_modes)
from lab import (DROP, GATEWAY_MAC, MAC, MAC1, PASS, PORT, REDIRECT, TX, VIP, VIP6, ip, pool,
                 service, totals, wait_for)
from traffic import CLIENT, CLIENT6, Flow

JUMBO = 9000
# BPF_PROG_TEST_RUN gives a frame's first buffer a page, less headroom and the kernel's own record.
FIRST_BUFFER = 4096 - 256 - 320
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def test_a_packet_is_forwarded_whole_and_counted(lab):
    start_modes(lab)
    networks = [V4, V6, OPTIONS, EXTENSIONS, IP(src=CLIENT, dst=VIP, tos=0xb9, flags="DF", ttl=1),
                IPv6(src=CLIENT6, dst=VIP6, tc=0xb9, fl=0xfffff, hlim=1)]
    transports = [SYN, DATAGRAM / b"odd", UDP(chksum=0) / b"unsummed",
                  TCP(flags="S", options=[("MSS", 1460), ("WScale", 7)]) / b"data"]
    for mode in MODES:
        sent = collections.defaultdict(collections.Counter)
        for sport, (network, transport) in enumerate(itertools.product(networks, transports), 1024):
            packet = network / transport
            packet.sport, packet.dport = sport, mode.port
            packet = bytes(packet)
            assert_forwarded(lab, mode, packet, LINKS[(sport + mode.port) % 3])
            sent[network.src].update(packets=1, bytes=len(packet), flows=1)
        assert {client: lab.counters(client, mode.name) for client in sent} == sent
        assert totals(lab.backends(mode.name)["w0"]) == sent[CLIENT] + sent[CLIENT6]
    assert lab.drops() == lab.events() == {}


def test_padding_stays_and_a_longer_trailer_goes(lab):
    set_mtu(lab, JUMBO)
    start_modes(lab)
    for mode, link in zip(MODES, itertools.cycle(LINKS)):
        short, datagram = bytes(V4 / UDP(dport=mode.port)), V6 / UDP(dport=mode.port)
        for length in (len(short) + 1, PADDED, PADDED + 1, 1500, 5000):
            assert_forwarded(lab, mode, short, link, b"\xee" * (length - len(short)))
        for size in (48, JUMBO - mode.overhead):
            assert_forwarded(lab, mode, sized(datagram, size), link, b"\xee")
    # Nothing in the first buffer shows a trailer that starts just where that ends.
    for size, trailer in itertools.product(range(FIRST_BUFFER - 15, FIRST_BUFFER - 12), (4, 5000)):
        assert_forwarded(lab, IPIP, sized(V4 / DATAGRAM, size), trailer=b"\xee" * trailer)
    assert lab.drops() == {}


def test_a_frame_of_several_buffers_is_forwarded_whole_or_answered(lab):
    set_mtu(lab, JUMBO)
    start_modes(lab)
    links = itertools.cycle(LINKS)
    for mode, network in itertools.product(MODES, [V4, EXTENSIONS]):
        headers, room = network / UDP(dport=mode.port), JUMBO - mode.overhead
        for size in (FIRST_BUFFER - 13, FIRST_BUFFER + 4096 - 14, room):
            assert_forwarded(lab, mode, sized(headers, size), next(links))
        assert_too_big(lab, sized(headers, room + 1), room, next(links))
    assert_untouched(lab, framed(sized(V4 / DATAGRAM, 5000))[:-1], DROP)
    assert lab.drops() == {"too_big": 2 * len(MODES), "malformed": 1}


def test_a_backend_behind_another_interface_is_redirected(lab):
    set_mtu(lab, JUMBO)
    ip(f"neighbour add 10.1.1.1 lladdr {BACKEND_MAC} dev lb1")
    lab.start(service(["10.1.1.1"], forward="l2"), interfaces=["lb0", "lb1"])

    def assert_redirected(packet, link=ETHER):
        assert lab.inject(link / packet) == (
            REDIRECT, bytes(Ether(dst=BACKEND_MAC, src=MAC1) / packet))

    assert_redirected(V4 / SYN)
    assert lab.backends()["10.1.1.1"]["packets"] == 1
    jumbo = sized(V4 / SYN, JUMBO)
    if KERNEL >= (6, 3):
        assert_redirected(jumbo)
    else:
        for link in LINKS:
            assert_too_big(lab, jumbo, FIRST_BUFFER - len(link), link)
            assert_redirected(sized(V4 / SYN, FIRST_BUFFER - len(link)), link)


def test_what_is_not_for_a_service_passes_untouched(lab):
    lab.start(service(pool(1), listen=[f"tcp://{VIP}:{PORT}", f"udp://[{VIP6}]:{PORT}"]))
    host, host6 = IP(src=CLIENT, dst="10.0.0.2"), IPv6(src=CLIENT6, dst="fd00::2")
    # The VIP's four bytes and then zeros, as the table holds an IPv4 address.
    lookalike = IPv6(src=CLIENT6, dst="c000:201::")
    packets = [
        V4 / TCP(dport=PORT + 1), V4 / TCP(sport=PORT, dport=22), V4 / TCP(dport=0xbb01),
        V4 / TCP(dport=0), V4 / DATAGRAM, V6 / SYN, V6 / UDP(dport=53), OPTIONS / TCP(dport=22),
        EXTENSIONS / UDP(dport=53), IP(src=CLIENT, dst=VIP, ttl=0) / TCP(dport=22),
        IP(src=VIP, dst=CLIENT) / SYN, IP(src=CLIENT, dst="192.0.2.2") / SYN,
        IPv6(src=CLIENT6, dst=VIP6 + "0") / DATAGRAM, host / SYN, host6 / DATAGRAM, lookalike / SYN,
        IPv6(src=CLIENT6, dst="c000:201::", nh=6), host6 / ICMPv6ND_NS(tgt="fd00::2"),
        IP(src=CLIENT, dst=VIP, proto=132) / bytes(SYN), IP(src=CLIENT, dst=VIP, proto=0),
        IPv6(src=CLIENT6, dst=VIP6, nh=50) / bytes(DATAGRAM), host / V4 / SYN,
        IP(src=CLIENT, dst="10.0.0.2", options=[IPOption_Router_Alert()]) / SYN,
        IP(src=CLIENT, dst="10.0.0.2", len=999) / SYN, host / TCP(dport=PORT, dataofs=1),
        IP(src=CLIENT, dst="10.0.0.2", ihl=4) / SYN, IP(src=CLIENT, dst="10.0.0.2", ttl=0) / SYN,
        host6 / EXTENSIONS.payload / IPv6ExtHdrDestOpt() / DATAGRAM,
        ARP(hwsrc=GATEWAY_MAC, psrc="10.0.0.1", pdst=VIP),
        *reversed(fragment(host / DATAGRAM / bytes(2000), 1000)),
        *reversed(fragment6(host6 / IPv6ExtHdrFragment() / DATAGRAM / bytes(2000), 1280)),
        # No ports to read, in a protocol that this VIP does not listen on.
        IP(src=CLIENT, dst=VIP, proto=17), IP(src=CLIENT, dst=VIP, ihl=4) / DATAGRAM,
        IP(src=CLIENT, dst=VIP, frag=1) / DATAGRAM, IPv6(src=CLIENT6, dst=VIP6, nh=6),
        V6 / IPv6ExtHdrFragment(offset=1) / SYN,
    ]
    frames = [link / packet for packet in packets for link in LINKS[:2]]
    frames += [Ether(dst=mac, src=GATEWAY_MAC) / V4 / SYN
               for mac in ("02:00:00:00:00:03", "ff:ff:ff:ff:ff:ff", "00:00:00:00:00:00")]
    frames += [Ether(dst=MAC, src=GATEWAY_MAC, type=kind) / bytes(V4 / SYN)
               for kind in (0x88b5, 0x86dd)]
    frames += [LINKS[2] / Dot1Q() / V4 / SYN]
    for frame in frames:
        assert_untouched(lab, frame, PASS)
    assert lab.drops() == lab.events() == lab.counters(CLIENT) == lab.counters(CLIENT6) == {}
    assert lab.tracked() == 0
    assert lab.route(ETHER / V4 / SYN) == lab.route(ETHER / V6 / DATAGRAM) == "w0"


def assert_dropped(lab, packets):
    """Takes the packets of each reason. They are padded, as on a wire."""
    for reason, group in packets.items():
        before = collections.Counter(lab.drops())
        for packet, link in itertools.product(map(bytes, group), LINKS):
            assert_untouched(lab, framed(packet.ljust(PADDED, b"\0"), link), DROP)
        assert collections.Counter(lab.drops()) - before == {reason: len(group) * len(LINKS)}


BROKEN = {
    "malformed": [
        *(IP(src=CLIENT, dst=VIP, len=length) / SYN for length in (24, 39, 47, 65535)),
        *(IPv6(src=CLIENT6, dst=VIP6, plen=length) / SYN for length in (4, 19, 21, 65535)),
        *(network / transport for network in (V4, V6, OPTIONS) for transport in (
            TCP(dport=PORT, dataofs=4), TCP(dport=PORT, dataofs=6),
            UDP(dport=PORT, len=7), UDP(dport=PORT, len=9)))],
    "ttl_expired": [IP(src=CLIENT, dst=VIP, ttl=0) / SYN,
                    IPv6(src=CLIENT6, dst=VIP6, hlim=0) / DATAGRAM],
}
PORTLESS = {
    "fragment_orphan": [IP(src=CLIENT, dst=VIP, frag=1) / DATAGRAM,
                        V6 / IPv6ExtHdrFragment(offset=1) / SYN],
    "header_chain": [EXTENSIONS / IPv6ExtHdrDestOpt() / SYN],
    "malformed": [
        *(IP(src=CLIENT, dst=VIP, ihl=words) / SYN for words in (0, 4, 15)),
        V6 / IPv6ExtHdrDestOpt(len=9) / SYN, IPv6(src=CLIENT6, dst=VIP6, nh=60),
        V6 / IPv6ExtHdrFragment(m=1) / IPv6ExtHdrFragment(m=1) / DATAGRAM,
        IPv6(src=CLIENT6, dst=VIP6, nh=6),
        # Where the ports would be, these have only padding.
        IP(src=CLIENT, dst=VIP, proto=6), IP(src=CLIENT, dst=VIP, proto=17) / b"\x9c\x40\x01",
        IP(src=CLIENT, dst=VIP, proto=6, flags="MF"), IP(src=CLIENT, dst=VIP, len=0) / SYN,
        IPv6(src=CLIENT6, dst=VIP6, plen=0) / SYN],
}


def test_a_broken_packet_is_dropped_unless_it_may_be_the_hosts(lab):
    def follow(change, verdict):
        ip(f"address {change} {VIP}/32 dev lo\naddress {change} {VIP6}/128 dev lo")
        for probe in map(framed, PORTLESS["fragment_orphan"]):
            wait_for(lambda: lab.inject(probe)[0] == verdict)

    ip("link set lo up")
    lab.start(service(pool(1)))
    assert_dropped(lab, BROKEN)
    assert_dropped(lab, PORTLESS)
    assert lab.events() == {}

    follow("add", PASS)
    drops, undecided = lab.drops(), lab.events()["undecided"]
    packets = sum(PORTLESS.values(), [])
    for packet in packets:
        assert_untouched(lab, framed(bytes(packet).ljust(PADDED, b"\0")), PASS)
    assert (lab.drops(), lab.events()) == (drops, {"undecided": undecided + len(packets)})
    assert_dropped(lab, BROKEN)
    assert lab.tracked() == 0
    assert lab.route(ETHER / V4 / SYN) == "w0"
    lab.reload(service(pool(2)))
    assert_untouched(lab, framed(packets[0]), PASS)
    lab.drain("w1")
    assert_untouched(lab, framed(packets[0]), PASS)

    follow("delete", DROP)
    assert_dropped(lab, PORTLESS)


def test_a_frame_cut_at_any_length_passes_or_is_counted(lab):
    start_modes(lab)
    dropped = 0
    for link, network, transport in itertools.product(
            LINKS[::2], [V4, V6, OPTIONS, EXTENSIONS], [TCP(dport=L2.port), DATAGRAM]):
        frame = bytes(link / network / transport / b"payload")
        addresses_end = len(link) + (20 if network.version == 4 else 40)
        for length in range(len(ETHER), len(frame)):
            assert_untouched(lab, frame[:length], PASS if length < addresses_end else DROP)
        dropped += len(frame) - addresses_end
        assert lab.inject(frame)[0] == TX
    assert lab.drops() == {"malformed": dropped}


def test_a_flow_whose_backend_lost_its_route_is_dropped_until_it_is_back(lab):
    lab.start(service(pool(1)))
    lab.connect(Flow())
    ip("route delete 10.2.0.0/16")
    wait_for(lambda: lab.backends()["w0"]["health"] == "down")
    assert_untouched(lab, Flow().next(), DROP)
    assert lab.drops() == {"no_next_hop": 1}
    assert lab.counters(CLIENT)["dropped"] == 1
    ip("route add 10.2.0.0/16 via 10.0.0.1")
    wait_for(lambda: lab.route(Flow().next()) == "w0")


def test_each_of_many_listeners_leads_to_its_own_service(lab):
    def listen(number):
        return [f"tcp://{VIP}:{port}" for port in range(1 + number, 8193, 64)]

    lab.start(*(service(pool(1, number), f"s{number}", listen=listen(number), identify={"slots": 1})
                for number in range(64)))
    for port in range(1, 8193):
        assert lab.route(Flow(port=port).first()) == f"w{(port - 1) % 64}"
        assert_untouched(lab, Flow(port=port + 8192).first(), PASS)
