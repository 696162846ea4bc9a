"""`backend setup` from a file with no key. The e2e and guest tests send traffic to its results."""
import json
import socket
import subprocess

import pytest
from scapy.layers.inet6 import Ether

from lab import BUILD, VIP, VIP6, ip, run, service

BALANCER_MAC, ETH_P_ALL = "02:00:00:00:00:09", 3
POOL = [{"name": "near", "address": "10.0.1.1", "forward": "l2"},
        {"name": "far", "address": "10.2.1.1"},
        {"name": "wide", "address": "fd02::1", "forward": "gue"}]


@pytest.fixture
def ask(tmp_path):
    def attempt(*arguments, backends=POOL, name="api", **settings):
        file = tmp_path / "shardlb.json"
        file.write_text(json.dumps({"interfaces": ["lb0"],
                                    "services": [service(backends, name) | settings]}))
        return subprocess.run([BUILD / "shardlb", "--config", file, "backend", "setup", name,
                               *arguments], capture_output=True, text=True, timeout=60)
    return attempt


def test_a_named_backend_gets_its_own_needs_and_the_service_gets_everyones(ask):
    def needs(*arguments, **settings):
        result = json.loads(ask(*arguments, "--json", **settings).stdout)
        assert "\n".join(result["script"]) + "\n" == ask(*arguments, **settings).stdout
        words = " ".join(result["script"]).split()
        return (result["forward"], result["overhead"],
                {"tunl0", "sit0", "ip6tnl0", "fou", "nft"}.intersection(words))

    assert needs("near") == (["l2"], 0, set())
    assert needs("far") == (["ipip"], 20, {"tunl0", "sit0", "nft"})
    assert needs("fd02::1") == (["gue"], 52, {"ip6tnl0", "fou", "nft"})
    assert needs() == (["l2", "ipip", "gue"], 52, {"tunl0", "sit0", "ip6tnl0", "fou", "nft"})
    assert needs("far", listen=[f"udp://[{VIP6}]:53"]) == (["ipip"], 20, {"sit0"})


def test_names_cannot_inject_commands(lab, ask, tmp_path):
    name = "\"'; touch a; $(touch b) `touch c` %n \\"
    done = ask(name, "--decapsulator", "--from", "10.0.0.1", name=name,
               backends=[{"name": name, "address": "10.0.0.2"}])
    assert done.returncode == 0, done.stderr
    (tmp_path / "empty").mkdir()
    run("sh", "-ec", 'cd "$1"; PATH=$2:$PATH exec sh -e', "sh", tmp_path / "empty", BUILD,
        stdin=done.stdout)
    assert not list((tmp_path / "empty").iterdir())
    assert f"{VIP}/32" in run("ip", "address", "show", "lo")
    assert "10.0.0.1" in run(BUILD / "shardlb", "decapsulate", "lb0")


@pytest.mark.parametrize("arguments, status, message", [
    (["fat"], 1, 'did you mean "far"'),
    (["--mtu", "1279"], 2, "at least 1280"),
    (["--mtu", "big"], 2, '--mtu "big"'),
    (["--from", "10.0.0.1"], 2, "needs --decapsulator"),
    (["--generic"], 2, "need --decapsulator"),
    (["far", "--decapsulator"], 2, "IPv4 backend"),
    (["--decapsulator", "--from", "10.0.0.1"], 2, "IPv6 backend"),
    (["far", "--decapsulator", "--from", "$(id)"], 2, "not an IP address"),
    (["far", "--decapsulator", "--from", "0.0.0.0/0"], 2, "give --interface"),
    (["far", "--decapsulator", "--from", "10.0.0.1", "--interface", "a;id"], 2, "--interface"),
])
def test_bad_input_prints_no_script(ask, arguments, status, message):
    done = ask(*arguments)
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr, done.stderr


def translating(forward, vip, *backends):
    return {"forward": forward, "backends": list(backends),
            "listen": [f"tcp://{vip}:80", f"udp://{vip}:53"]}


@pytest.mark.parametrize("forward, hint", [("snat", "needs nothing"), ("nat", "--from")])
def test_a_script_with_nothing_to_do_says_why(ask, forward, hint):
    script = ask(**translating(forward, VIP, "10.0.1.1")).stdout
    assert [line for line in script.splitlines() if line[:1] not in "#"] == ["set -e"]
    assert hint in script


@pytest.mark.parametrize("vip, client, address, balancer", [
    (VIP, "10.2.9.9", "10.0.0.2", "10.0.0.9"), (f"[{VIP6}]", "fd02::9", "fd00::2", "fd00::9")])
def test_under_nat_only_the_services_replies_go_through_the_balancer(lab, ask, vip, client, address,
                                                                     balancer):
    ip(f"neighbour add {balancer} lladdr {BALANCER_MAC} dev lb0")
    family = socket.AF_INET6 if ":" in client else socket.AF_INET

    def next_hop(kind, port):
        """The MAC address that the first packet from this port goes to."""
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL)) as wire, \
                socket.socket(family, kind | socket.SOCK_NONBLOCK) as sender:
            wire.settimeout(60)
            sender.bind((address, port))
            sender.connect_ex((client, 9))
            if kind == socket.SOCK_DGRAM:
                sender.send(b"")
            frames = iter(lambda: Ether(wire.recv(2048)), None)
            return next(frame.dst for frame in frames if getattr(frame, "sport", 0) == port)

    def rerouted(*arguments):
        script = ask(*arguments, "--from", balancer, **translating(
            "nat", vip, client, {"name": "own", "address": address, "port": 8080},
            {"address": address, "port": 8081})).stdout
        states = {run("sh", stdin=script + "ip -4 rule; ip -6 rule; nft list ruleset")
                  for _ in range(2)}
        assert len(states) == 1
        kinds = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}
        return {(name, port) for name, kind in kinds.items()
                for port in (22, 53, 80, 8080, 8081) if next_hop(kind, port) == BALANCER_MAC}

    own = {(name, port) for name in ("tcp", "udp") for port in (8080, 8081)}
    assert rerouted() == own | {("tcp", 80), ("udp", 53)}
    assert rerouted("own") == own


@pytest.mark.parametrize("senders", [["10.0.0.0/24"], ["fd00::9"], ["10.0.0.8", "10.0.0.9"],
                                     ["224.0.0.1"]])
def test_under_nat_the_balancer_is_one_address(ask, senders):
    done = ask(*(f"--from={sender}" for sender in senders), **translating("nat", VIP, "10.0.1.1"))
    assert (done.returncode, done.stdout) == (2, "") and "one IPv4 address" in done.stderr
