"""Frame in, verdict and frame out. Scapy builds both."""
import collections
import ipaddress
import itertools

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import (ICMPv6EchoRequest, ICMPv6ND_NS, IPv6, IPv6ExtHdrDestOpt,
                                IPv6ExtHdrFragment, IPv6ExtHdrHopByHop, IPv6ExtHdrRouting, PadN,
                                fragment6)
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether
from scapy.utils import checksum

from lab import (DROP, GATEWAY_MAC, MAC, MAC1, MTU, PASS, PORT, REDIRECT, TX, VIP, VIP6, ip, pool,
                 service, totals, wait_for)
from traffic import CLIENT, CLIENT6, Flow

BACKEND_MAC = "02:00:00:00:aa:bb"
ETHER = Ether(dst=MAC, src="02:00:00:00:00:99")
V4, V6 = IP(src=CLIENT, dst=VIP), IPv6(src=CLIENT6, dst=VIP6)
SYN, DATAGRAM = TCP(sport=40000, dport=PORT, flags="S"), UDP(sport=40000, dport=PORT)
OPTIONS = IP(src=CLIENT, dst=VIP, options=[IPOption_Router_Alert()] + 36 * [IPOption_NOP()])
EXTENSIONS = (V6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt(options=[PadN(optdata=bytes(100))])
              / IPv6ExtHdrRouting() / IPv6ExtHdrFragment())

# A backend's address, and the balancer's own address towards it.
MODES = {
    "l2": ("10.0.1.1", None),
    "l2 by an IPv6 neighbour": ("fd00::1:1", None),
    "ipip over IPv4": ("10.2.1.1", "10.0.0.2"),
    "ipip over IPv6": ("fd02::1", "fd00::2"),
}
every_mode = pytest.mark.parametrize("mode", MODES)


def start(lab, mode, **settings):
    address, source = MODES[mode]
    if not source:
        ip(f"neighbour add {address} lladdr {BACKEND_MAC} dev lb0")
    lab.start(service([{"name": "w0", "address": address}], forward="ipip" if source else "l2",
                      **settings))


def forwarded(mode, packet, output):
    """The frame that must come out. Only the flow label, which is keyed, is taken from `output`."""
    address, source = MODES[mode]
    if not source:
        return bytes(Ether(dst=BACKEND_MAC, src=MAC) / packet)
    traffic_class = packet.tos if packet.version == 4 else packet.tc
    if ":" in address:
        outer = IPv6(src=source, dst=address, tc=traffic_class, hlim=64, fl=Ether(output).fl)
    else:
        outer = IP(src=source, dst=address, tos=traffic_class, ttl=64, id=0, flags="DF")
    return bytes(Ether(dst=GATEWAY_MAC, src=MAC) / outer / packet)


def assert_forwarded(lab, mode, packet, link=ETHER, padding=b""):
    verdict, output = lab.inject(bytes(link / packet) + padding)
    assert (verdict, output) == (TX, forwarded(mode, packet, output) + padding), packet.summary()


def assert_untouched(lab, frame, verdict):
    assert lab.inject(frame) == (verdict, bytes(frame)), repr(frame)


@every_mode
def test_a_packet_is_forwarded_whole_and_counted(lab, mode):
    start(lab, mode)
    networks = [V4, V6, OPTIONS, EXTENSIONS, IP(src=CLIENT, dst=VIP, tos=0xb9, flags="DF", ttl=1),
                IPv6(src=CLIENT6, dst=VIP6, tc=0xb9, fl=0xfffff, hlim=1)]
    transports = [SYN, DATAGRAM, DATAGRAM / b"odd", UDP(dport=PORT, chksum=0) / b"unsummed",
                  TCP(dport=PORT, flags="S", options=[("MSS", 1460), ("WScale", 7)]) / b"data"]
    links = [ETHER, ETHER / Dot1Q(vlan=17), ETHER / Dot1AD(vlan=5) / Dot1Q(vlan=17)]
    sent = collections.defaultdict(collections.Counter)
    cases = itertools.product(networks, transports, links)
    for sport, (network, transport, link) in enumerate(cases, 1024):
        packet = network / transport
        packet.sport = sport
        assert_forwarded(lab, mode, packet, link, padding=b"\xee" * (sport % 2 * 18))
        sent[packet.src].update(packets=1, bytes=len(packet), flows=1)
    assert {client: lab.counters(client) for client in sent} == sent
    assert totals(lab.backends()["w0"]) == sent[CLIENT] + sent[CLIENT6]
    assert lab.drops() == lab.events() == {}


@every_mode
def test_every_size_near_the_mtu_is_forwarded_or_counted(lab, mode):
    start(lab, mode)
    largest = MTU - {"ipip over IPv4": 20, "ipip over IPv6": 40}.get(mode, 0)
    for network, link in itertools.product([V4, V6], [ETHER, ETHER / Dot1Q(vlan=17)]):
        for size in range(largest - 4, largest + 5):
            packet = network / DATAGRAM / bytes(size - len(network / DATAGRAM))
            if size <= largest:
                assert_forwarded(lab, mode, packet, link)
            else:
                assert_untouched(lab, link / packet, DROP)
    assert lab.drops() == {"too_big": 16}
    assert lab.counters(CLIENT)["dropped"] == 8
    assert lab.backends()["w0"]["packets"] == 20


def test_the_outer_checksum_holds_for_every_sum(lab):
    """Flows sweep the low half of the outer source, and with it the sum and its carries."""
    start(lab, "ipip over IPv4", source=["223.255.0.0/16"])
    sums = set()
    for source, sport in itertools.product([CLIENT, CLIENT6], range(65536)):
        verdict, output = lab.inject(Flow(source, sport).first())
        assert verdict == TX
        assert int.from_bytes(output[24:26], "big") == checksum(output[14:24] + output[26:34])
        sums.add(output[24:26])
    assert len(sums) > 50000


@pytest.mark.parametrize("mode, prefix", [("ipip over IPv4", "172.16.8.0/22"),
                                          ("ipip over IPv6", "fd09::400/118")])
def test_a_source_prefix_spreads_flows_and_keeps_each_steady(lab, mode, prefix):
    start(lab, mode, source=[prefix])
    sources = set()
    for sport in range(1024, 1324):
        flow = Flow(sport=sport)
        first = Ether(lab.inject(flow.first())[1]).payload
        later = Ether(lab.inject(flow.next())[1]).payload
        assert first.src == later.src
        assert ipaddress.ip_address(first.src) in ipaddress.ip_network(prefix)
        assert first.fl == later.fl if first.version == 6 else checksum(bytes(first)[:20]) == 0
        sources.add(first.src)
    assert len(sources) > 200


def test_the_outer_flow_label_differs_by_flow(lab):
    start(lab, "ipip over IPv6")
    assert len({Ether(lab.inject(Flow(sport=sport).first())[1]).fl for sport in range(100)}) > 90


def test_a_backend_behind_another_interface_is_redirected(lab):
    ip(f"neighbour add 10.1.1.1 lladdr {BACKEND_MAC} dev lb1")
    lab.start(service(["10.1.1.1"], forward="l2"), interfaces=["lb0", "lb1"])
    assert lab.inject(ETHER / V4 / SYN) == (
        REDIRECT, bytes(Ether(dst=BACKEND_MAC, src=MAC1) / V4 / SYN))
    assert lab.backends()["10.1.1.1"]["packets"] == 1


def test_what_is_not_for_a_service_passes_untouched(lab):
    lab.start(service(pool(1), listen=[f"tcp://{VIP}:{PORT}", f"udp://[{VIP6}]:{PORT}"]))
    host, host6 = IP(src=CLIENT, dst="10.0.0.2"), IPv6(src=CLIENT6, dst="fd00::2")
    # The VIP's four bytes and then zeros, as the table holds an IPv4 address.
    lookalike = IPv6(src=CLIENT6, dst="c000:201::")
    packets = [
        V4 / TCP(dport=PORT + 1), V4 / TCP(sport=PORT, dport=22), V4 / TCP(dport=0xbb01),
        V4 / DATAGRAM, V6 / SYN, V6 / UDP(dport=53), IP(src=VIP, dst=CLIENT) / SYN,
        IP(src=CLIENT, dst="192.0.2.2") / SYN, IPv6(src=CLIENT6, dst=VIP6 + "0") / DATAGRAM,
        host / SYN, host6 / DATAGRAM, lookalike / SYN,
        V4 / ICMP(), V6 / ICMPv6EchoRequest(), host6 / ICMPv6ND_NS(tgt="fd00::2"),
        IP(src=CLIENT, dst=VIP, proto=132) / bytes(SYN), host / V4 / SYN,
        IP(src=CLIENT, dst="10.0.0.2", options=[IPOption_Router_Alert()]) / SYN,
        IP(src=CLIENT, dst="10.0.0.2", len=999) / SYN, host / TCP(dport=PORT, dataofs=1),
        ARP(hwsrc=GATEWAY_MAC, psrc="10.0.0.1", pdst=VIP),
        *fragment(host / DATAGRAM / bytes(2000), 1000),
        *fragment6(host6 / IPv6ExtHdrFragment() / DATAGRAM / bytes(2000), 1280),
    ]
    frames = [link / packet for packet in packets for link in (ETHER, ETHER / Dot1Q(vlan=17))]
    frames += [Ether(dst=mac, src=GATEWAY_MAC) / V4 / SYN
               for mac in ("02:00:00:00:00:03", "ff:ff:ff:ff:ff:ff", "00:00:00:00:00:00")]
    frames += [Ether(dst=MAC, src=GATEWAY_MAC, type=0x88b5) / bytes(V4 / SYN)]
    for frame in frames:
        assert_untouched(lab, frame, PASS)
    assert lab.drops() == lab.counters(CLIENT) == lab.counters(CLIENT6) == {}
    assert lab.tracked() == 0
    assert lab.route(ETHER / V4 / SYN) == lab.route(ETHER / V6 / DATAGRAM) == "w0"


def test_lengths_that_contradict_are_dropped(lab):
    lab.start(service(pool(1)))
    packets = [IP(src=CLIENT, dst=VIP, len=length) / SYN for length in (0, 19, 39, 41, 65535)]
    packets += [IPv6(src=CLIENT6, dst=VIP6, plen=length) / SYN for length in (0, 19, 21, 65535)]
    packets += [network / transport for network in (V4, V6) for transport in (
        TCP(dport=PORT, dataofs=4), TCP(dport=PORT, dataofs=6),
        UDP(dport=PORT, len=7), UDP(dport=PORT, len=9))]
    for packet in packets:
        assert_untouched(lab, ETHER / packet, DROP)
    assert lab.drops() == {"malformed": len(packets)}
    assert lab.tracked() == 0


def test_a_frame_cut_at_any_length_passes_or_is_counted(lab):
    lab.start(service(pool(1)))
    dropped = 0
    for link, network, transport in itertools.product(
            [ETHER, ETHER / Dot1AD() / Dot1Q()], [V4, V6, OPTIONS, EXTENSIONS], [SYN, DATAGRAM]):
        frame = bytes(link / network / transport / b"payload")
        ports_end = len(link / network) + 4
        for length in range(len(ETHER), len(frame)):
            assert_untouched(lab, frame[:length], PASS if length < ports_end else DROP)
        dropped += len(frame) - ports_end
        assert lab.route(frame) == "w0"
    assert lab.drops() == {"malformed": dropped}


def test_a_first_fragment_is_dropped_and_no_other_is_read_for_ports(lab):
    lab.start(service(pool(1)))
    # Every fragment starts with what looks like a header for the service.
    datagram = DATAGRAM / (300 * bytes(UDP(sport=40000, dport=PORT, len=8, chksum=0)))
    verdicts = []
    for first, *rest in (fragment(V4 / datagram, 1200),
                         fragment6(V6 / IPv6ExtHdrFragment() / datagram, 1280)):
        assert_untouched(lab, ETHER / first, DROP)
        verdicts += [lab.inject(ETHER / later)[0] for later in rest]
    assert TX not in verdicts
    assert lab.drops() == {"fragment": 2 + verdicts.count(DROP)}
    assert lab.tracked() == 0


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
