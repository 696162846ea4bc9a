"""
Random, mutated and truncated frames: each passes unchanged, leaves as a valid packet for a backend
in its tenant's reach, is answered, or is counted. FUZZ_FRAMES and FUZZ_SEED choose the frames.
"""
import collections
import ipaddress
import itertools
import os
from typing import NamedTuple

import pytest
from dpkt import icmp, in_cksum, udp

from frames import GUE_PORT, L2, MODES, PADDED, Mode
from lab import DROP, GATEWAY_MAC, MAC, MAC1, MTU, PASS, REDIRECT, TX, VIP, VIP6, ip, service
from mutants import Mutants, packed
from reading import ICMP, Broken, header, open_frame

# With fewer than 3,000, some seeds miss an outcome.
FRAMES, SEED = int(os.environ.get("FUZZ_FRAMES", 1000000)), int(os.environ.get("FUZZ_SEED", 1))
POOL, SHARD = 12, 2
VIPS, BY_PORT = (packed(VIP), packed(VIP6)), {mode.port: mode for mode in MODES}


def octets(mac):
    return bytes.fromhex(mac.replace(":", ""))


OUR_MACS = octets(MAC), octets(MAC1)


class Backend(NamedTuple):
    mode: Mode
    name: str
    verdict: int
    macs: bytes
    source: bytes | None


def start(lab):
    """Returns the backends by the address that their frames show. Some are behind lb1."""
    backends, services, neighbours = {}, [], []
    for mode in MODES:
        members = []
        for number in range(POOL):
            far = mode is L2 and number % 2
            address = ipaddress.ip_address("10.1.1.1" if far else mode.address) + 256 * number
            name, mac = f"w{number}", GATEWAY_MAC
            if mode.forward == "l2":
                mac = f"02:00:00:aa:{mode.port % 256:02x}:{number:02x}"
                neighbours.append(f"neighbour add {address} lladdr {mac} dev lb{int(far)}")
            members.append({"name": name, "address": str(address)})
            backends[octets(mac) if mode.forward == "l2" else address.packed] = Backend(
                mode, name, REDIRECT if far else TX, octets(mac + (MAC1 if far else MAC)),
                mode.source and packed(mode.source))
        services.append(service(members, mode.name, mode.port, forward=mode.forward,
                                shard={"size": SHARD}))
    ip("\n".join(neighbours))
    lab.start(*services, interfaces=["lb0", "lb1"])
    return backends


def is_one_host(link, packet):
    source = ipaddress.ip_address(packet.ip.src)
    if link.src[0] & 1 or source.is_multicast:
        return False
    return 0 < packet.ip.src[0] < 224 and not source.is_loopback if source.version == 4 else (
        int(source) >= 1 << 32)


def payload_of(packet):
    """Of a packet whose IP header the balancer wrote."""
    assert packet.hops == 64 and packet.length <= len(packet.data)
    if packet.version == 6:
        return packet.data[40:packet.length]
    assert (packet.ip.hl, packet.ip.df, packet.ip.mf, packet.ip.offset) == (5, 1, 0, 0)
    assert in_cksum(packet.data[:20]) == 0
    return packet.data[20:packet.length]


def unwrap(outer, backend, packet):
    protocol, payload = 4 if packet.version == 4 else 41, payload_of(outer)
    assert (outer.ip.src, outer.traffic_class) == (backend.source, packet.traffic_class)
    if backend.mode.forward == "ipip":
        assert outer.protocol == protocol
        return payload
    datagram = header(udp.UDP, payload)
    assert (outer.protocol, datagram.dport, datagram.ulen) == (17, GUE_PORT, len(payload))
    assert datagram.sport >= 49152 and datagram.sum == 0
    assert datagram.data[:4] == bytes([0, protocol, 0, 0])
    return datagram.data[4:]


def open_answer(frame, packet, verdict, output):
    """The ICMP message, which goes back the way that the packet came, and its sum."""
    link, _, answer = open_frame(output)
    network = len(frame) - len(packet.data)
    assert verdict == TX and is_one_host(open_frame(frame)[0], packet)
    assert (link.dst, link.src, output[12:network]) == (frame[6:12], frame[:6], frame[12:network])
    assert (answer.ip.src, answer.ip.dst) == (packet.ip.dst, packet.ip.src)
    assert (answer.protocol, answer.length) == (ICMP[packet.version], len(answer.data))
    message = payload_of(answer)
    return header(icmp.ICMP, message), answer.icmp_sum(message)


class Judge:
    """Holds each verdict and output against the frame that went in, and keeps the counts."""

    def __init__(self, backends):
        self.backends, self.firsts, self.placements = backends, {}, set()
        self.packets, self.bytes = collections.Counter(), collections.Counter()
        self.outcomes, self.seen = collections.Counter(), set()

    def judge(self, frame, verdict, output):
        """Names the outcome."""
        if verdict in (PASS, DROP):
            assert output == frame
        link, tags, packet = open_frame(frame) or (None, None, None)
        if not packet or link.dst not in OUR_MACS or packet.ip.dst not in VIPS:
            assert verdict == PASS
            return "passed"
        try:
            packet.read()
        except Broken:
            allowed = (PASS, DROP) if packet.port is None else (
                (DROP,) if packet.port in BY_PORT else (PASS,))
            assert verdict in allowed
            return "passed" if verdict == PASS else "broken"
        if packet.form == "echo":
            return self.echo(frame, link, packet, verdict, output)

        datagram = packet.datagram, tags[0].id if tags else 0
        if packet.form == "later":
            # Its first may have been another port's, or may have expired.
            if verdict in (PASS, DROP):
                return "passed" if verdict == PASS else "later dropped"
            packet.port = self.firsts[datagram].mode.port
        if packet.port not in BY_PORT:
            assert verdict == PASS
            return "passed"
        room = MTU - BY_PORT[packet.port].overhead
        if packet.length > room:
            return self.too_big(frame, packet, room, verdict, output)

        backend = self.forwarded(packet, verdict, output)
        if packet.form == "first":
            self.firsts[datagram] = backend
        assert packet.form != "later" or backend == self.firsts[datagram]
        self.seen.update([(packet.version, backend.mode), (packet.version, packet.form),
                          (packet.version, len(tags), packet.plain), verdict])
        return "error forwarded" if packet.form == "error" else "forwarded"

    def forwarded(self, packet, verdict, output):
        assert verdict in (TX, REDIRECT)
        link, tags, outer = open_frame(output)
        backend = self.backends.get(link.dst) or self.backends[outer.ip.dst]
        assert (verdict, link.dst + link.src, tags) == (backend.verdict, backend.macs, [])
        assert backend.mode.port == packet.port
        inner = (outer.data[:outer.length] if backend.mode.forward == "l2"
                 else unwrap(outer, backend, packet))
        assert inner == packet.data[:packet.length]
        padding = packet.data[packet.length:] if len(packet.data) <= PADDED else b""
        assert outer.data[outer.length:] == padding and len(outer.data) <= MTU
        self.placements.add((backend, packet.client))
        self.packets[backend] += 1
        self.bytes[backend] += packet.length
        return backend

    def echo(self, frame, link, packet, verdict, output):
        if not is_one_host(link, packet):
            assert verdict == DROP
            return "broken"
        reply, total = open_answer(frame, packet, verdict, output)
        assert (reply.type, reply.code) == ({4: 0, 6: 129}[packet.version], 0)
        # A request that was damaged on its way gets a reply that shows it.
        assert (reply.data, total) == (packet.body[4:], packet.icmp_sum(packet.body))
        self.seen.add((packet.version, "echo"))
        return "echo"

    def too_big(self, frame, packet, room, verdict, output):
        if verdict == DROP:
            return "too big"
        assert packet.form != "error" and (packet.form, packet.version) != ("later", 4)
        error, total = open_answer(frame, packet, verdict, output)
        kind, code, quote = {4: (3, 4, 548), 6: (2, 0, 1232)}[packet.version]
        assert (error.type, error.code, total) == (kind, code, 0)
        assert error.data == room.to_bytes(4, "big") + packet.data[:quote]
        self.seen.add((packet.version, "too big"))
        return "too big answered"


def assert_counted(lab, judge):
    outcomes, drops, events = judge.outcomes, lab.drops(), lab.events()
    broken = [drops.pop(reason, 0) for reason in ("malformed", "header_chain", "ttl_expired")]
    assert sum(broken) == outcomes["broken"] and all(broken)
    # From outside, a later fragment that is too big looks like an orphan.
    too_big, orphans = drops.pop("too_big"), drops.pop("fragment_orphan")
    assert orphans <= outcomes["later dropped"]
    assert too_big + orphans == sum(outcomes[outcome] for outcome in (
        "too big", "too big answered", "later dropped"))
    assert drops == {}
    assert [events[event] for event in ("echo", "too_big_sent", "icmp_error")] == [
        outcomes[outcome] for outcome in ("echo", "too big answered", "error forwarded")]
    listed = {mode: lab.backends(mode.name) for mode in MODES}
    for backend in judge.backends.values():
        entry = listed[backend.mode][backend.name]
        assert (entry["packets"], entry["bytes"]) == (judge.packets[backend], judge.bytes[backend])


def assert_in_reach(lab, placements):
    for mode in MODES:
        placed = [(backend.name, str(ipaddress.ip_address(client)))
                  for backend, client in placements if backend.mode == mode]
        reaches = lab.reaches([client for _, client in placed], mode.name)
        for (name, client), reach in zip(placed, reaches, strict=True):
            assert name in reach["shard"], (mode.name, client)


@pytest.mark.slow
def test_any_frame_passes_is_forwarded_is_answered_or_is_counted(lab):
    judge = Judge(start(lab))
    for number, frame in enumerate(itertools.islice(Mutants(SEED), FRAMES)):
        verdict, output = lab.inject(frame)
        try:
            judge.outcomes[judge.judge(frame, verdict, output)] += 1
        except Exception as error:
            error.add_note(f"frame {number} of seed {SEED}: {frame.hex()}\n"
                           f"verdict {verdict}: {output.hex()}")
            raise
    assert_counted(lab, judge)
    assert_in_reach(lab, judge.placements)

    assert judge.outcomes.keys() == {"passed", "forwarded", "error forwarded", "echo", "broken",
                                     "too big", "too big answered", "later dropped"}
    assert judge.seen == {
        TX, REDIRECT, *itertools.product((4, 6), range(3), (False, True)),
        *itertools.product((4, 6), [*MODES, "whole", "first", "later", "error", "echo", "too big"])}
