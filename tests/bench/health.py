"""How soon a verdict on health takes effect, and what checks cost."""
import os
import socket
import statistics
import time

from lab import BUILD, PORT, VIP, Lab, address_of, ip, pool, service, wait_for
from memory import daemon_of
from rig import fresh_lab, output
from table import duration, head, row
from traffic import CLIENT, Flow

AGENT_PORT, SAMPLES = 9777, 11


def verdict(lab: Lab, backends: int, slots: int) -> None:
    """From the moment that a backend's agent speaks until a SYN goes by what it said."""
    def speak_and_see(word: bytes) -> float:
        with agent.accept()[0] as connection:
            start = time.perf_counter()
            connection.sendall(word + b"\n")
            while (lab.route(syn) == member) != (word == b"up"):
                assert time.perf_counter() < start + 5, "the verdict never arrived"
            return time.perf_counter() - start

    lab.start(service(pool(backends), shard={"size": 3}, identify={"slots": slots},
                      agent={"port": AGENT_PORT}))
    syn = Flow(CLIENT).first()
    member = lab.route(syn)
    with lab.far_side():
        agent = lab.stack.enter_context(socket.create_server((address_of(member), AGENT_PORT)))
    agent.settimeout(10)
    seconds = [speak_and_see(b"up" if sample % 2 else b"down") for sample in range(SAMPLES)]
    row(f"From a verdict until a SYN follows it, {backends:,} backends and {slots:,} slots",
        duration(statistics.median(seconds)))


def check_costs(lab: Lab) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of the daemon's CPU time, and connections begun."""
    stat = (daemon_of(lab) / "stat").read_text().split()
    snmp = (daemon_of(lab) / "net/snmp").read_text().splitlines()
    names, values = (line.split() for line in snmp if line.startswith("Tcp:"))
    return (time.monotonic(), (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK"),
            int(values[names.index("ActiveOpens")]))


def checks(lab: Lab, via: str) -> None:
    """Over veth, the backends' half of each handshake is charged to the daemon too."""
    lab.start(service(pool(4096), check={"type": "tcp", "via": via}))
    with lab.far_side():
        ip(f"route add local {VIP} dev lo")
        output(BUILD / "shardlb", "decapsulate", "peer0", "--from", "10.0.0.2")
        listener = lab.stack.enter_context(socket.create_server(("", PORT), backlog=4096))
    # Checks send no data, so with this there is nothing to accept.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 5)
    wait_for(lambda: all(entry["health"] == "up" for entry in lab.backends().values()))
    before = check_costs(lab)
    time.sleep(3)
    seconds, busy, count = (new - old for new, old in zip(check_costs(lab), before))
    row(f"TCP checks of 4,096 backends, `via: {via}`",
        f"{busy / seconds:.2f} of a core for {count / seconds:,.0f} a second")


def costs() -> None:
    head("Health", "Figure")
    for backends, slots in (30, 1024), (4096, 1048576):
        with fresh_lab() as lab:
            verdict(lab, backends, slots)
    for via in "address", "vip":
        with fresh_lab() as lab:
            checks(lab, via)
