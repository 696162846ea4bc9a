"""Schedules of requests, and what became of each."""
import random
from typing import NamedTuple

from design import CULPRIT, NETWORKS, TIMEOUT, USUAL_RATE, Event

MICRO = 1_000_000
FIRST_PORT = 1024


class Request(NamedTuple):
    time: float  # below zero during the warm-up
    tenant: str
    source: str
    port: int
    word: str


class Outcome(NamedTuple):
    tenant: str
    worker: str | None  # which replied, if only to say that its queue is full
    served: bool
    latency: float  # the timeout, unless served
    queue_age: float
    generator_lag: float


def stream(dice: random.Random, tenant: str, host: int, word: str, rate: int,
           warm_up: float, window: float) -> list[Request]:
    """Requests at independent random times, the same number in every tenant's window."""
    times = [-warm_up * dice.random() for _ in range(round(rate * warm_up))]
    times += [window * dice.random() for _ in range(round(rate * window))]
    source = f"{NETWORKS[tenant]}.{host}"
    return [Request(time, tenant, source, FIRST_PORT + n, word) for n, time in enumerate(times)]


def schedule(seed: int, event: Event, warm_up: float, window: float) -> list[Request]:
    """The usual requests are the same in every trial, so only the event tells two apart."""
    dice = random.Random(seed)
    usual = [request for tenant in NETWORKS
             for request in stream(dice, tenant, 1, "get", USUAL_RATE, warm_up, window)]
    extra = stream(dice, CULPRIT, 2, "poison" if event.poison else "get",
                   (event.load - 1) * USUAL_RATE, warm_up, window)
    return sorted(usual + extra)


def encode(requests: list[Request]) -> str:
    return "".join(f"{round((r.time - requests[0].time) * MICRO)} {r.source} {r.port} {r.word}\n"
                   for r in requests)


def outcome(request: Request, line: str) -> Outcome:
    lag, latency, *reply = line.split()
    if len(reply) < 2:
        return Outcome(request.tenant, reply[0] if reply else None, False, TIMEOUT, 0,
                       int(lag) / MICRO)
    return Outcome(request.tenant, reply[0], True, int(latency) / MICRO, int(reply[1]) / MICRO,
                   int(lag) / MICRO)


def decode(requests: list[Request], output: str) -> list[Outcome]:
    return [outcome(request, line)
            for request, line in zip(requests, output.splitlines(), strict=True)
            if request.time >= 0]
