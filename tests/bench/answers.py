"""How soon a limit is live, and how soon `ready` answers beside other commands."""
import concurrent.futures
import json
import socket
import statistics
import subprocess
import time

from lab import BUILD, Lab, address_of, pool, service
from memory import all_maps, daemon_of, field, small_services
from rig import fresh_lab, named_tenants
from table import duration, head, row, target
from traffic import Flow

MOST_TENANTS, BLOCKS, MOST_SECONDS, MOST_BYTES = 262_144, 15, 0.01, 1_000_000


def held(lab: Lab) -> int:
    return all_maps(lab) + 1024 * field(daemon_of(lab) / "status", "RssAnon")


def impose(lab: Lab, title: str, command: str, *where: str, first: int, **options: str) -> None:
    """From the start of the request until a packet of the tenant is dropped."""
    before, seconds = held(lab), []
    for number in range(first, first + BLOCKS):
        flow = Flow(f"100.0.{number}.1")
        request = {"command": command, "arguments": [*where, flow.source], "options": options}
        assert lab.connect(flow)
        with socket.socket(socket.AF_UNIX) as client:
            start = time.perf_counter()
            client.connect(str(lab.socket))
            client.sendall(json.dumps(request).encode() + b"\n")
            while lab.route(flow.next()):
                assert time.perf_counter() < start + 10, "it never went live"
                time.sleep(0.0001)
            seconds.append(time.perf_counter() - start)
            assert json.load(client.makefile())["result"]["changed"]
    median, size = statistics.median(seconds), max(0, held(lab) - before) / BLOCKS
    row(title, duration(median), duration(max(seconds)), f"{size / 1000:,.0f} kB",
        target("10 ms, 1 MB", median < MOST_SECONDS and size < MOST_BYTES))


def limits() -> None:
    head("Command", "Median", "Slowest", "Memory", "Target")
    with fresh_lab() as lab:
        lab.start(service(pool(100), shard={"size": 5}), tenants=named_tenants(MOST_TENANTS))
        impose(lab, "`tenant block`, among 262,144 named tenants", "tenant block", first=0)
        impose(lab, "`tenant limit`, the same", "tenant limit", first=BLOCKS,
               **{"packets-per-second": "1"})
    with fresh_lab() as lab:
        lab.start(service(pool(4)), *small_services()[1:])
        impose(lab, "`tenant block` in one of 1,024 services", "tenant block", "api", first=0)
        impose(lab, "`tenant block` in all of them", "tenant block", first=BLOCKS)


def slowest_ready(lab: Lab, commands: list[list[str]]) -> tuple[float, float]:
    """And how long the commands took. They print to nowhere, at the lowest priority."""
    def run(arguments: list[str]) -> None:
        subprocess.run(["nice", "-n", "19", BUILD / "shardlb", "--socket", lab.socket, *arguments],
                       stdout=subprocess.DEVNULL, check=True, timeout=600)

    began, slowest = time.perf_counter(), 0.0
    with concurrent.futures.ThreadPoolExecutor(len(commands)) as threads:
        running = [threads.submit(run, arguments) for arguments in commands]
        while not all(future.done() for future in running):
            start = time.perf_counter()
            assert lab.ask("ready")["result"]["ready"]
            slowest = max(slowest, time.perf_counter() - start)
            time.sleep(0.002)
    for future in running:
        future.result()
    return slowest, time.perf_counter() - began


def ready() -> None:
    head("With 262,144 named tenants, while this runs", "It takes", "The slowest `ready`", "Target")
    commands = {
        "`tenant list`": [["tenant", "list"]],
        "`config`": [["config"]],
        "`plan`": [["plan", "api"]],
        "`tenant add`": [["tenant", "add", "new", "--prefix", "99.0.0.0/24"]],
        "`backend add`": [["backend", "add", "api", "w200", "--address", address_of("w200")]],
        "`reload`, with a new key": [["reload", "--force"]],
        "`backend drain --wait`, 20 at once": [["backend", "drain", "api", f"w{n}", "--wait",
                                                "--force"] for n in range(20)],
    }
    api = service(pool(200), shard={"size": 5})
    settings = {"tenants": named_tenants(MOST_TENANTS - 1), "max_flows": 2_000_000}
    with fresh_lab() as lab:
        lab.start(api, **settings)
        lab.write(api, key="f0" * 16, **settings)
        for title, arguments in commands.items():
            slowest, whole = slowest_ready(lab, arguments)
            row(title, duration(whole), duration(slowest), target("20 ms", slowest < 0.02))
