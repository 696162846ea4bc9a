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
from lab import VIP, ip, open_namespace, pool, service, wait_for  # noqa: E402
from traffic import CLIENT, Flow  # noqa: E402

AGENT_PORT, SAMPLES = 9777, 21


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


def check_costs(lab):
    """Seconds on the clock, seconds of the daemon's CPU time, and connections begun."""
    stat = pathlib.Path(f"/proc/{lab.daemon.pid}/stat").read_text().split()
    snmp = pathlib.Path(f"/proc/{lab.daemon.pid}/net/snmp").read_text().splitlines()
    tcp = dict(zip(*(line.split() for line in snmp if line.startswith("Tcp:"))))
    return (time.monotonic(), (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK"),
            int(tcp["ActiveOpens"]))


def checks(lab, via):
    """Over veth, the backends' half of each handshake is charged to the daemon too."""
    lab.start(service(pool(4096), check={"type": "tcp", "via": via}))
    with lab.far_side():
        ip(f"route add local {VIP} dev lo")
        subprocess.run([BUILD / "shardlb", "decapsulate", "peer0", "--from", "10.0.0.2"],
                       stdout=subprocess.DEVNULL, check=True)
        listener = lab.stack.enter_context(socket.create_server(("", PORT), backlog=4096))
    # Checks send no data, so with this there is nothing to accept.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 5)
    wait_for(lambda: all(entry["health"] == "up" for entry in lab.backends().values()))
    before = check_costs(lab)
    time.sleep(5)
    seconds, busy, count = (new - old for new, old in zip(check_costs(lab), before))
    print(f"TCP checks of 4,096 backends via {via}: {count / seconds:.0f} a second, "
          f"{busy / seconds:.2f} of a core")


def plan(lab, size):
    tenants = [{"name": f"t{n}", "prefixes": [f"{10 + n // 65536}.{n // 256 % 256}.{n % 256}.0/24"]}
               for n in range(100000)]
    lab.write(service(pool(1000), shard={"size": size}), tenants=tenants)
    title = f"plan, 1,000 backends, 100,000 named tenants, shards of {size}"
    subprocess.run(["/usr/bin/time", "-f", f"{title}: %e s, %M KiB",
                    BUILD / "shardlb", "--config", lab.file, "plan", "api"],
                   stdout=subprocess.DEVNULL, stderr=sys.stdout, check=True)


def main():
    hide_mounts()
    # The daemon's log would drown the figures.
    os.dup2(os.open(BUILD / "bench.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    sys.stderr = sys.stdout
    for step, *arguments in [(membership,), (verdict, 30, 1024), (verdict, 4096, 1048576),
                             (checks, "address"), (checks, "vip"),
                             (plan, 3), (plan, 5), (plan, 10)]:
        with fresh_lab() as lab:
            step(lab, *arguments)
        sys.stdout.flush()


main()
