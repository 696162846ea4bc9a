"""`backend setup` from a file with no key. The e2e and guest tests send traffic to its results."""
import json
import subprocess

import pytest

from lab import BUILD, VIP, VIP6, run, service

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
    (["--from", "10.0.0.1"], 2, "need --decapsulator"),
    (["far", "--decapsulator"], 2, "IPv4 backend"),
    (["--decapsulator", "--from", "10.0.0.1"], 2, "IPv6 backend"),
    (["far", "--decapsulator", "--from", "$(id)"], 2, "not an IP address"),
    (["far", "--decapsulator", "--from", "0.0.0.0/0"], 2, "give --interface"),
    (["far", "--decapsulator", "--from", "10.0.0.1", "--interface", "a;id"], 2, "--interface"),
])
def test_bad_input_prints_no_script(ask, arguments, status, message):
    done = ask(*arguments)
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr, done.stderr
