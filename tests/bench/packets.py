"""Time per packet: beside a baseline, under NAT, during a trace, and on two cores."""
import os
import subprocess
from typing import Any, NamedTuple, Optional

from lab import BUILD, VIP, VIP6, wait_for
from rig import MANY_TENANTS, floor, katran, nanoseconds, ratio, shardlb, spread, time_packets
from table import head, row, target
from traffic import Flow

MILLION = ("-f", 1 << 20, "-t", MANY_TENANTS)
SYNS = ("-f", 0, "-t", MANY_TENANTS)
# Katran tracks 125,000 new flows in each second, and forwards the rest untracked and cheaply.
KATRAN_WARM_UP = ("-w", 11)
FLOOD = (*SYNS, "-s", 1, "-c", 5, "-w", 2, "-p", 0.1)
TRACKABLE = (*SYNS, "-n", 120_000, "-c", 9, "-w", 0, "-p", 1)


def budget(packets_per_second: str) -> dict[str, Any]:
    """High enough that it is metered and never exceeded."""
    return {"budget": {"packets_per_second": packets_per_second}}


class Workload(NamedTuple):
    title: str
    options: tuple[object, ...] = ()
    vip: str = VIP
    settings: dict[str, Any] = {}


# Each with the most that it may take of Katran's time.
TUNNEL_WORKLOADS = [
    (Workload("1,024 established flows"), 0.5),
    (Workload("The same, IPv6", vip=VIP6), 0.5),
    (Workload("1 million established flows", MILLION), 0.55),
    (Workload("The same, 16,384 named tenants, a packet budget", MILLION,
              settings={"named": MANY_TENANTS, **budget("1M")}), 0.7),
    (Workload("Every packet a new SYN, at full speed", FLOOD), 0.85),
    (Workload("The same, 120,000 a second", TRACKABLE), 0.85)]
NAT_WORKLOADS = [Workload("1,024 established flows"),
                 Workload("1 million established flows", MILLION),
                 Workload("Replies to 1,024 flows", ("-r",)),
                 Workload("Replies to 1 million flows", ("-r", *MILLION)),
                 Workload("Every packet a new SYN", SYNS)]
NAT: dict[str, Any] = {"forward": "nat"}
# One address has too few ports for millions of SYNs.
SNAT: dict[str, Any] = {"forward": "snat", "source": "203.0.113.0/24"}


def tunnel(katran_object: Optional[str]) -> None:
    head("Workload", "shardlb", *(["Katran", "Ratio", "At most"] if katran_object
                                  else ["Floor", "Ratio"]))
    for (title, options, vip, settings), most in TUNNEL_WORKLOADS:
        baseline = katran(katran_object, vip) if katran_object else floor()
        warm_up = KATRAN_WARM_UP if katran_object and options == MILLION else ()
        with baseline as other, shardlb(vip, **settings) as lab:
            theirs, ours = time_packets([other, lab], *options, *warm_up, vip=vip)
        goal = [target(f"{most:.2f}", ratio(ours, theirs) <= most)] if katran_object else []
        row(title, nanoseconds(ours), nanoseconds(theirs), spread(ours, theirs), *goal)


def nat() -> None:
    head("Workload", "`ipip`", "`nat`", "`snat`")
    for title, options, *_ in NAT_WORKLOADS:
        with shardlb() as plain, shardlb(**NAT) as one_way, shardlb(**SNAT) as both_ways:
            first, *others = time_packets([plain, one_way, both_ways], "-c", 15, *options)
        row(title, nanoseconds(first),
            *(f"{nanoseconds(other)}, {ratio(other, first):.1f} times" for other in others))


def trace() -> None:
    head("Trace", "Without", "While it runs", "Ratio")
    with shardlb() as plain, shardlb() as traced:
        for title, *options in [("Of one tenant in 1,024", "--tenant", "100.0.0.1"),
                                ("Of every packet",)]:
            def has_begun() -> bool:
                traced.route(Flow("100.0.0.1").next())
                return bool(lines.stat().st_size)

            lines = traced.directory / "trace"
            with lines.open("w") as file, subprocess.Popen(
                    [BUILD / "shardlb", "--socket", traced.socket, "--json", "trace", "--for",
                     "10m", *options], stdout=file) as tracer:
                try:
                    wait_for(has_begun)
                    without, during = time_packets([plain, traced], "-c", 21, "-n", 1 << 16)
                    assert tracer.poll() is None, "the trace ended early"
                finally:
                    tracer.terminate()
            row(title, nanoseconds(without), nanoseconds(during), spread(during, without))


def scaling() -> None:
    def measure(title: str, flows: int, tenants: int, **settings: Any) -> None:
        with floor() as other, shardlb(**settings) as lab:
            floor_one, floor_two, one, two = time_packets(
                [other, lab], "-2", "-f", flows // 2, "-t", tenants, "-s", 0.04, "-c", 21)
        gain = 2 * ratio(one, two)
        row(title, f"{1000 * len(one) / sum(one):.1f}", f"{2000 * len(two) / sum(two):.1f}",
            spread([2 * time for time in one], two), target("1.8", gain >= 1.8),
            f"{2 * ratio(floor_one, floor_two):.2f}")

    if len(os.sched_getaffinity(0)) < 2:
        print("Not measured: this machine has one CPU.")
        return
    head("Workload", "One core, Mpps", "Two cores, Mpps", "Ratio", "At least", "The floor's ratio")
    measure("1,024 established flows", 1024, 1024)
    measure("1 million established flows", 1 << 20, MANY_TENANTS)
    measure("1,024 flows of one named tenant with a packet budget", 1024, 1, named=1,
            **budget("1G"))
