"""Times the control plane: a change of membership, a verdict on health, checks, and `plan`."""
import contextlib
import os
import pathlib
import socket
import statistics
import subprocess
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "packet"))

from lab import BUILD, CLONE_NEWNET, PORT, Lab, address_of, hide_mounts, libc  # noqa: E402
from lab import open_namespace, pool, service, wait_for  # noqa: E402
from traffic import CLIENT, Flow  # noqa: E402

AGENT_PORT, SAMPLES = 9777, 11


@contextlib.contextmanager
def fresh_lab():
    home = open_namespace()
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        stack.callback(libc.setns, home, CLONE_NEWNET)
        yield Lab(pathlib.Path(directory), stack)


def show(title, seconds):
    print(f"{title}: median {1000 * statistics.median(seconds):.2f} ms, "
          f"worst of {len(seconds)} {1000 * max(seconds):.2f} ms", flush=True)


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def membership(lab):
    lab.start(service(pool(1000), shard={"size": 5}))
    show("backend add, 1,000 backends and 65,536 slots",
         [timed(lab.cli, "backend", "add", "api", address_of(f"w{1000 + n}"))
          for n in range(SAMPLES)])


def verdict(lab, backends, slots):
    """From the moment that a backend's agent speaks until a SYN goes by what it said."""
    def speak_and_see(connection, word):
        connection.sendall(word + b"\n")
        deadline = time.monotonic() + 5
        while (lab.route(syn) == member) != (word == b"up"):
            assert time.monotonic() < deadline, "the verdict never arrived"

    lab.start(service(pool(backends), shard={"size": 3}, identify={"slots": slots},
                      agent={"port": AGENT_PORT}))
    syn = Flow(CLIENT).first()
    member = lab.route(syn)
    with lab.far_side():
        agent = lab.stack.enter_context(socket.create_server((address_of(member), AGENT_PORT)))
    agent.settimeout(10)
    seconds = []
    for sample in range(SAMPLES):
        with agent.accept()[0] as connection:
            seconds.append(timed(speak_and_see, connection, b"up" if sample % 2 else b"down"))
    show(f"verdict to data path, {backends:,} backends and {slots:,} slots", seconds)


def checks(lab):
    """The daemon's CPU time includes the backends' half of each handshake, which veth runs."""
    def cpu_seconds():
        fields = pathlib.Path(f"/proc/{lab.daemon.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def serve(seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with contextlib.suppress(TimeoutError, ConnectionError):
                listener.accept()[0].close()

    with lab.far_side():
        listener = lab.stack.enter_context(socket.create_server(("", PORT), backlog=4096))
    listener.settimeout(0.1)
    lab.start(service(pool(4096), shard={"size": 3}, check={"via": "address"}))
    wait_for(lambda: serve(1) or lab.cli("status")["services"][0]["up"] == 4096)
    before = cpu_seconds()
    seconds = timed(serve, 5)
    print(f"TCP checks of 4,096 backends a second: {(cpu_seconds() - before) / seconds:.2f} cores")


def plan(lab, size):
    tenants = [{"name": f"t{n}", "prefixes": [f"{10 + n // 65536}.{n // 256 % 256}.{n % 256}.0/24"]}
               for n in range(100000)]
    lab.write(service(pool(1000), shard={"size": size}), tenants=tenants)
    subprocess.run(["/usr/bin/time", "-f", f"plan, 1,000 backends, 100,000 named tenants, shards of "
                    f"{size}: %e s, %M KiB", BUILD / "shardlb", "--config", lab.file, "plan", "api"],
                   stdout=subprocess.DEVNULL, stderr=sys.stdout, check=True)


def main():
    hide_mounts()
    # The daemon's log would drown the figures.
    os.dup2(os.open(BUILD / "bench.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    sys.stderr = sys.stdout
    for step, *arguments in [(membership,), (verdict, 30, 1024), (verdict, 4096, 1048576),
                             (checks,), (plan, 3), (plan, 5), (plan, 10)]:
        with fresh_lab() as lab:
            step(lab, *arguments)
        sys.stdout.flush()


main()
