"""What the experiment holds fixed and what it varies. Times are in seconds."""
import hashlib
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

VIP = "192.0.2.1"
SERVICE = "web"
ZONES = {f"w{n + 1}": "abc"[n % 3] for n in range(30)}
WORKERS = list(ZONES)
CULPRIT = "culprit"
OTHERS = [f"t{n}" for n in range(1000)]
NETWORKS = {name: f"100.{64 + n // 256}.{n % 256}" for n, name in enumerate([*OTHERS, CULPRIT])}
SHARD_SIZE = 3

# The usual load keeps the workers 60% busy, so two zones can just carry it.
USUAL_RATE = 2
SLOTS, SERVICE_TIME, QUEUE = 4, 0.036, 40
# Below the second after which TCP repeats a SYN, so that each request is one try.
TIMEOUT = 0.9

# The aim: a p99 rises by more than this factor for less than this share of the others.
SLOWER, AIM = 1.5, 0.01
# Longer delays outside the workers, at their p99 or even once, mean that the machine set the pace.
MAX_LAG, MAX_STALL = SERVICE_TIME / 10, SERVICE_TIME

SETUPS = {
    "none": "No sharding",
    "groups": "Ten groups of 3",
    "shards": "Shards of 3",
    "budgets": "Shards, budgets, agents",
}


@dataclass(frozen=True)
class Event:
    title: str
    load: int = 1  # the culprit's, in usual loads
    poison: bool = False
    fails: tuple[str, ...] = ()


EVENTS = {
    "control": Event("Nothing happens"),
    "noisy": Event("A tenant at 100×", load=100),
    "flood": Event("A tenant at 1,000×", load=1000),
    "crash": Event("A poison tenant", load=100, poison=True),
    "worker": Event("A worker fails", fails=("w1",)),
    "zone": Event("A zone fails", fails=tuple(w for w in WORKERS if ZONES[w] == "a")),
}


@dataclass(frozen=True)
class Form:
    events: dict[str, list[str]]  # by set-up
    onset: float
    warm_up: float
    window: float
    aim_window: float
    spare: float  # for repeating the trials that the machine disturbed


FORMS = {
    "full": Form({setup: list(EVENTS) for setup in SETUPS},
                 onset=1.5, warm_up=1, window=6, aim_window=50, spare=150),
    "aim": Form({"budgets": ["noisy", "flood"]},
                onset=1.5, warm_up=1, window=6, aim_window=50, spare=300),
    "short": Form({"none": ["crash"], "groups": ["crash"],
                   "shards": ["flood", "crash", "worker", "zone"], "budgets": ["flood"]},
                  onset=0.5, warm_up=0, window=1, aim_window=1, spare=10),
}


def configuration(setup: str, seed: int, budget: int) -> Json:
    backends = [{"name": w, "address": f"10.1.1.{w[1:]}", "zone": ZONES[w]} for w in WORKERS]
    service: Json = {
        "name": SERVICE,
        "listen": f"tcp://{VIP}:80",
        "check": {"interval": "250ms", "rise": 1, "fall": 2},
        "backends": backends,
    }
    if setup == "groups":
        for n, backend in enumerate(backends):
            backend["cell"] = f"g{n // SHARD_SIZE}"
        service["cells"] = {backend["cell"]: {} for backend in backends}
    if setup in ("shards", "budgets"):
        service["shard"] = {"size": SHARD_SIZE}
    if setup == "budgets":
        service["budget"] = {"connections_per_second": budget * USUAL_RATE}
        service["agent"] = {"port": 9777, "interval": "250ms"}
    return {
        "interfaces": ["eth0"],
        "xdp_mode": "native",
        "key": hashlib.sha256(str(seed).encode()).hexdigest()[:32],
        "tenants": [{"name": name, "prefixes": f"{net}.0/24"} for name, net in NETWORKS.items()],
        "services": [service],
    }
