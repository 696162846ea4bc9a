"""Membership changes leave nothing behind. CHURN_CHANGES=10000 is the full count."""
import os
import pathlib
import re

from lab import CHECKED, address_of, pool, service, wait_for
from traffic import many_tenants

CHANGES = int(os.environ.get("CHURN_CHANGES", 600))
# The allocator keeps some of what has been freed.
SLACK_KB = 256


def usage(lab):
    """The daemon's own memory in kB, and the sizes of all the maps that it has."""
    process = pathlib.Path(f"/proc/{lab.daemon.pid}")
    spans = re.findall(r"(\w+)-(\w+) .*bpf-map", (process / "maps").read_text())
    return (int(re.search(r"RssAnon:\s+(\d+)", (process / "status").read_text())[1]),
            sorted(int(end, 16) - int(start, 16) for start, end in spans), len(lab.segments()))


def test_memory_descriptors_and_maps_come_back_to_where_they_began(lab):
    def churn(numbers):
        for number in numbers:
            name, address = f"w{number}", address_of(f"w{number}")
            assert lab.ask("backend add", "api", name, address=address)["result"]["changed"]
            lab.connect(flows[number % len(flows)])
            assert lab.ask("backend remove", "api", name, shrink=True)["result"]["changed"]

    flows = many_tenants(100)
    lab.start(service(pool(4), shard={"size": 2}, identify={"slots": 1024},
                      check={**CHECKED, "interval": "1h", "fall": 1}), max_flows=10000)
    churn(range(10, 20))
    wait_for(lambda: all(entry["health"] == "down" for entry in lab.backends().values()))
    (memory, *maps), descriptors = usage(lab), len(lab.descriptors())
    before = lab.cli("config"), lab.cli("status")["fingerprint"]
    churn(range(20, 20 + CHANGES // 2))
    wait_for(lambda: len(lab.descriptors()) <= descriptors)
    print(f"before {memory} kB, {descriptors} descriptors, {maps}; after {usage(lab)}")
    wait_for(lambda: usage(lab)[0] <= memory + SLACK_KB)
    assert list(usage(lab)[1:]) == maps
    assert (lab.cli("config"), lab.cli("status")["fingerprint"]) == before
    assert lab.cli("status")["overrides"] == []
