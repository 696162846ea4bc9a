"""How long changes take, and how long others wait meanwhile."""
import concurrent.futures
import itertools
import socket
import statistics
import subprocess
import time
from typing import Any

from lab import BUILD, PORT, VIP, Lab, address_of, pool, service
from rig import fresh_lab, named_tenants, output
from table import duration, head, megabytes, row, target
from traffic import CLIENT, Flow

SAMPLES, CHECK_SECONDS = 11, 0.05


def large_service(**settings: Any) -> Any:
    return service(pool(1000), shard={"size": 5}, **settings)


def command(lab: Lab, *arguments: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen([BUILD / "shardlb", "--socket", lab.socket, *arguments],
                            stdout=subprocess.DEVNULL)


def membership(lab: Lab) -> None:
    """By source-hash, each new SYN of one client tells whether its backend is in the pool."""
    def change(present: bool, *arguments: str) -> tuple[float, float]:
        start = time.perf_counter()
        with command(lab, "backend", *arguments) as client:
            while (lab.route(Flow(CLIENT, next(ports)).first()) == member) != present:
                assert not client.poll() and time.perf_counter() < start + 10, "it never went live"
                time.sleep(0.0005)
            live = time.perf_counter() - start
        assert not client.returncode
        return live, time.perf_counter() - start

    lab.start(large_service(balance="source-hash"))
    ports = itertools.cycle(range(1024, 65536))
    member = lab.route(Flow(CLIENT, next(ports)).first())
    removals, additions = zip(*[
        (change(False, "remove", "api", member, "--shrink"),
         change(True, "add", "api", member, "--address", address_of(member)))
        for _ in range(SAMPLES)])
    for verb, samples in ("add", additions), ("remove", removals):
        live, whole = (float(statistics.median(column)) for column in zip(*samples))
        row(f"`backend {verb}`, until packets follow it", duration(live),
            target("under 50 ms", live < 0.05))
        row("The same, until the command returns", duration(whole), "")


def timed_reload(lab: Lab, **settings: Any) -> float:
    """With a new key, no row of the last tables is of use."""
    lab.write(large_service(), key=f"{time.monotonic_ns():032x}", **settings)
    start = time.perf_counter()
    lab.cli("reload", "--force")
    return time.perf_counter() - start


def builds(lab: Lab) -> None:
    def with_tenants(count: int) -> float:
        timed_reload(lab)
        return timed_reload(lab, tenants=named_tenants(count))

    lab.start(large_service())
    cold = statistics.median(timed_reload(lab) for _ in range(5))
    row("A cold build: `reload` with a new key", duration(cold), target("under 500 ms", cold < 0.5))
    few, many = (statistics.median(with_tenants(count) for _ in range(3))
                 for count in (10_000, 100_000))
    row("The same, adding 10,000 named tenants", duration(few), "")
    row("The same, adding 100,000", f"{duration(many)}, {many / few:.1f} times",
        target("about 10 times", many / few < 11))


def longest_gap(listener: socket.socket, client: "subprocess.Popen[bytes]") -> float:
    """Between the checks that arrive, until the first after the command has ended."""
    times = [time.perf_counter()]
    while client.returncode is None:
        listener.accept()[0].close()
        times.append(time.perf_counter())
    return max(later - earlier for earlier, later in itertools.pairwise(times))


def waits(lab: Lab) -> None:
    def ask_status() -> float:
        time.sleep(0.01)
        start = time.perf_counter()
        assert "result" in lab.ask("status")
        return time.perf_counter() - start

    watched = service(pool(1), "watched", listen=f"tcp://{VIP}:80", check={
        "type": "tcp", "via": "address", "port": PORT, "interval": f"{CHECK_SECONDS}s"})
    with lab.far_side():
        listener = lab.stack.enter_context(socket.create_server((address_of("w0"), PORT)))
    listener.settimeout(60)
    lab.start(large_service(), watched)
    idle = max(ask_status() for _ in range(SAMPLES))
    lab.write(large_service(), watched, tenants=named_tenants(100_000))
    answers = []
    with (concurrent.futures.ThreadPoolExecutor() as threads,
          command(lab, "reload", "--force") as client):
        gap = threads.submit(longest_gap, listener, client)
        while client.poll() is None:
            answers.append(ask_status())
    assert not client.returncode
    row("The slowest `status`, with the daemon idle", duration(idle), "")
    row("The same, while a `reload` adds 100,000 tenants", duration(max(answers)), "")
    row("The longest gap meanwhile between checks due every 50 ms", duration(gap.result()), "")


def changes() -> None:
    head("1,000 backends, 65,536 slots, shards of 5", "Figure", "Target")
    for step in membership, builds, waits:
        with fresh_lab() as lab:
            step(lab)


def plan() -> None:
    head("`plan`, 1,000 backends, 100,000 named tenants", "Time", "Memory")
    with fresh_lab() as lab:
        for size in 3, 5, 10:
            lab.write(service(pool(1000), shard={"size": size}), tenants=named_tenants(100_000))
            output("/usr/bin/time", "-f", "%e %M", "-o", lab.directory / "time",
                   BUILD / "shardlb", "--config", lab.file, "plan", "api")
            seconds, kibibytes = map(float, (lab.directory / "time").read_text().split())
            row(f"Shards of {size}", duration(seconds), megabytes(1024 * kibibytes))
