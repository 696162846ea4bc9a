"""The daemon meets a machine that has changed under it."""
import json

import pytest

from lab import address_of, ip, pool, run, service, wait_for
from traffic import Flow


def program_on(interface):
    link, = json.loads(run("ip", "-json", "link", "show", interface))
    return link.get("xdp", {}).get("prog", {}).get("id")


def test_a_program_that_was_taken_off_is_put_back(lab):
    lab.start(service(pool(3)))
    first = program_on("lb0")
    ip("link set lb0 xdp off")
    wait_for(lambda: program_on("lb0") not in (None, first))


def test_a_restart_waits_for_an_interface_that_is_gone(lab):
    lab.start(service(pool(3)), interfaces=["lb0", "lb1"])
    lab.stop()
    ip("link delete lb1")
    lab.launch()
    assert "the program is not on lb1" in lab.cli("status")["problems"]
    ip("link add lb1 type veth peer name other")
    wait_for(lambda: program_on("lb1"))


def test_a_lost_key_is_not_replaced_under_running_tenants(lab):
    lab.file.write_text(json.dumps({"interfaces": ["lb0"], "services": [service(pool(3))]}))
    lab.launch()
    lab.stop()
    key = lab.directory / "state/key"
    key.unlink()
    with pytest.raises(AssertionError, match="the daemon exited"):
        lab.launch()
    assert not key.exists() and program_on("lb0")


def test_a_block_that_naming_its_tenant_undoes_draws_a_warning(lab):
    lab.start(service(pool(9), shard={"size": 2}))
    lab.cli("tenant", "block", "100.64.0.1")
    warning, = lab.cli("tenant", "add", "bad", "--prefix", "100.64.0.0/16")["warnings"]
    assert "the block on 100.64.0.0/24 has no effect" in warning
    assert lab.cli("tenant", "release", "100.64.0.0/24")["changed"]
    assert lab.cli("status")["warnings"] == []


def test_an_interface_may_be_listed_by_another_of_its_names(lab):
    ip("link property add dev lb0 altname uplink")
    lab.start(service(pool(3)), interfaces=["uplink"])
    assert program_on("lb0") and lab.route(Flow().first())


def test_the_filter_for_checks_is_put_back_and_never_lands_on_ingress(lab):
    def has_filter():
        return "shardlb_probe" in run("tc", "filter", "show", "dev", "lb0", "egress")

    lab.start(service(pool(3), check={"type": "tcp"}))
    assert has_filter()
    run("tc", "qdisc", "delete", "dev", "lb0", "clsact")
    wait_for(has_filter)
    run("tc", "qdisc", "add", "dev", "lb1", "ingress")
    with pytest.raises(AssertionError, match="lb1 has an ingress qdisc"):
        lab.reload(service(pool(3), check={"type": "tcp"}), interfaces=["lb0", "lb1"])
    assert not program_on("lb1") and not run("tc", "filter", "show", "dev", "lb1", "ingress")


def test_a_restart_goes_on_with_the_last_next_hop_while_it_is_resolved(lab):
    lab.start(service(pool(3)))
    lab.stop()
    with lab.far_side():
        ip("link set peer0 arp off")
    run("sysctl", "-q", "net.ipv4.neigh.lb0.mcast_solicit=1000")
    ip("neighbour delete 10.0.0.1 dev lb0")
    lab.launch()
    assert lab.route(Flow().first())


def test_an_added_backend_keeps_its_seat_when_the_file_gives_it_another_name(lab):
    lab.start(service(pool(8), shard={"size": 2}))
    lab.cli("backend", "add", "api", "w8", "--address", address_of("w8"))
    before = lab.cli("status")["fingerprint"]
    lab.reload(service(pool(8) + [address_of("w8")], shard={"size": 2}))
    assert lab.backends()[address_of("w8")]["seat"] == "w8"
    assert lab.cli("status")["fingerprint"] == before
