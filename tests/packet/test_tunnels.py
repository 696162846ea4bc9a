"""The outer headers, and which backend gets which."""
import ipaddress
import itertools
from concurrent.futures import ThreadPoolExecutor
from socket import IPPROTO_IPIP, IPPROTO_UDP

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.utils import checksum

from frames import (BACKEND_MAC, EXTENSIONS, GUE, GUE6, IPIP, IPIP6, L2, LINKS, OPTIONS, SYN, V4,
                    V6, assert_forwarded, assert_too_big, entropy, fixed_header, forwarded, sized,
                    start_modes)
from lab import MTU, PORT, TX, VIP, VIP6, backend, ip, pool, service, wait_for
from traffic import CLIENT, CLIENT6, Flow

TUNNELS = [IPIP, IPIP6, GUE, GUE6]


def test_the_outer_header_has_the_packets_class_and_its_flows_entropy(lab):
    start_modes(lab)
    for mode in TUNNELS:
        segment = TCP(dport=mode.port, flags="A")
        for plain, longest, marked in [
                (V4, OPTIONS, lambda bits: IP(src=CLIENT, dst=VIP, tos=bits, id=bits)),
                (V6, EXTENSIONS, lambda bits: IPv6(src=CLIENT6, dst=VIP6, tc=bits, fl=bits))]:
            first = assert_forwarded(lab, mode, plain / TCP(dport=mode.port, flags="S"))
            assert assert_forwarded(lab, mode, longest / segment, LINKS[2]) == first
            for bits in (0x01, 0x02, 0x03, 0x54, 0xa8, 0xff):
                assert assert_forwarded(lab, mode, marked(bits) / segment) == first
    for mode, source in itertools.product([IPIP6, GUE, GUE6], [CLIENT, CLIENT6]):
        frames = [Flow(source, sport, port=mode.port).first() for sport in range(40)]
        labels, ports = zip(*(entropy(mode, lab.inject(frame)[1]) for frame in frames))
        assert ":" not in mode.address or len(set(labels)) > 35
        assert mode.forward != "gue" or len(set(ports)) > 35 and min(ports) >= 49152


def test_a_source_prefix_spreads_flows_over_its_last_16_bits_at_most(lab):
    prefixes = {IPIP: "172.16.8.0/22", IPIP6: "fd09::400/118", GUE: "172.16.0.0/12",
                GUE6: "fd09:1:2:3::/64"}
    lab.start(*(mode.service(source=[prefix]) for mode, prefix in prefixes.items()))
    for mode, prefix in prefixes.items():
        network, varied = ipaddress.ip_network(prefix), 0
        for sport in range(1024, 1064):
            flow = Flow([CLIENT, CLIENT6][sport % 2], sport, port=mode.port)
            output = lab.inject(flow.first())[1]
            source = fixed_header(output[14:]).src
            assert lab.inject(flow.next()) == (TX, forwarded(
                mode._replace(source=source), flow.next()[14:], *entropy(mode, output)))
            varied |= int(ipaddress.ip_address(source)) ^ int(network.network_address)
        assert varied == int(network.hostmask) & 0xffff


def test_the_outer_checksum_holds_for_every_sum(lab):
    """Flows sweep the low half of the outer source, and with it the sum and its carries."""
    lab.start(IPIP.service(source=["223.255.0.0/16"]))
    sums = set()
    for source, sport in itertools.product([CLIENT, CLIENT6], range(65536)):
        verdict, output = lab.inject(Flow(source, sport).first())
        assert verdict == TX
        assert int.from_bytes(output[24:26], "big") == checksum(output[14:24] + output[26:34])
        sums.add(output[24:26])
    assert len(sums) > 50000


def test_a_backends_own_mode_overrides_the_services(lab):
    def assert_only(name, mode):
        """A datagram's flow is new each time, so it goes to the one backend that is enabled."""
        lab.enable(name)
        lab.drain(*lab.backends().keys() - {name})
        for network in (V4, V6):
            headers, room = network / UDP(sport=next(sports), dport=PORT), MTU - mode.overhead
            assert_forwarded(lab, mode, sized(headers, room))
            assert_too_big(lab, sized(headers, room + 1), room)

    sports = itertools.count(1024)
    ip(f"neighbour add {L2.address} lladdr {BACKEND_MAC} dev lb0")
    lab.start(service([{"name": "far", "address": GUE.address},
                       {"name": "near", "address": L2.address, "forward": "l2"},
                       {"name": "lost", "address": IPIP.address, "forward": "l2"}],
                      forward="gue", gue_port=7000))
    wait_for(lambda: lab.backends()["lost"]["health"] == "down")
    assert "gateway 10.0.0.1" in lab.backends()["lost"]["reason"]
    assert all(lab.inject(Flow(sport=sport).first())[0] == TX for sport in range(100))
    assert lab.backends()["lost"]["packets"] == 0
    assert_only("far", GUE._replace(gue_port=7000))
    assert_only("near", L2)

    lab.cli("backend", "set", "api", "lost", "--forward", "ipip")
    assert_only("lost", IPIP)
    lab.cli("backend", "add", "api", "new", "--address", IPIP6.address, "--forward", "ipip")
    assert_only("new", IPIP6)

    # An open flow changes its mode with its backend.
    assert_forwarded(lab, IPIP6, V4 / SYN)
    lab.cli("backend", "set", "api", "new", "--forward", "gue")
    assert_forwarded(lab, IPIP6._replace(forward="gue", gue_port=7000), Flow().next()[14:])


def test_a_change_of_mode_comes_with_its_tables(lab):
    """The tenant's one backend and the mode change together, so no packet may see just one."""
    def write(number):
        backends = [backend(0, seat=f"s{number % 2}"), backend(1, seat=f"s{1 - number % 2}")]
        settings = {"forward": ("ipip", "gue")[number % 2], "identify": {"slots": 16}}
        # The other services make the change last long enough for packets to fall into it.
        lab.write(service(backends, shard={"size": 1}, **settings),
                  *(service(pool(1000), f"s{port}", port, **settings) for port in range(1, 16)))

    write(0)
    lab.launch()
    flows, seen = (Flow(f"100.0.0.{1 + n // 60000}", 1024 + n % 60000) for n in range(10**7)), set()
    first = int(lab.route(next(flows).first())[1:])
    for number in range(1, 7):
        write(number)
        with ThreadPoolExecutor() as threads:
            reload = threads.submit(lab.ask, "reload", force=True)
            while not reload.done():
                verdict, output = lab.inject(next(flows).first())
                seen.add((verdict, output[23], output[33]))
        assert reload.result()["result"]["changed"]
    assert seen == {(TX, IPPROTO_IPIP, first), (TX, IPPROTO_UDP, 1 - first)}
