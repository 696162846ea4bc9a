"""Two estimates of each tenant's p99. A failed request counts as the timeout."""
import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable

from design import CULPRIT, OTHERS, SLOWER
from traffic import Outcome


def percentile(values: Iterable[float], share: float) -> float:
    """By nearest rank; 0 of no values."""
    ordered = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else 0


def by_tenant(outcomes: list[Outcome]) -> dict[str, list[Outcome]]:
    """Without the culprit."""
    tenants: dict[str, list[Outcome]] = {tenant: [] for tenant in OTHERS}
    for outcome in outcomes:
        if outcome.tenant != CULPRIT:
            tenants[outcome.tenant].append(outcome)
    return tenants


def own_p99(outcomes: list[Outcome]) -> dict[str, float]:
    """From the tenant's own requests alone."""
    return {tenant: percentile((outcome.latency for outcome in own), 0.99)
            for tenant, own in by_tenant(outcomes).items()}


def pooled_p99(outcomes: list[Outcome]) -> dict[str, float]:
    """Workers cannot tell tenants apart, so a tenant's latencies are a mixture of its workers'.

    Each worker's come from all the others' requests to it, and weigh as much as the tenant used it.
    Requests that no worker answered are one more such pool.
    """
    others = [outcome for outcome in outcomes if outcome.tenant != CULPRIT]
    others.sort(key=lambda outcome: outcome.latency)
    candidates = [outcome.latency for outcome in others]
    pools: dict[str | None, list[float]] = defaultdict(list)
    for outcome in others:
        pools[outcome.worker].append(outcome.latency)

    def p99(own: list[Outcome]) -> float:
        uses = Counter(outcome.worker for outcome in own).items()

        def within(latency: float) -> float:
            return sum(count * bisect_right(pools[worker], latency) / len(pools[worker])
                       for worker, count in uses)

        return candidates[bisect_left(candidates, 0.99 * len(own), key=within)]

    return {tenant: p99(own) for tenant, own in by_tenant(outcomes).items()}


def slowed(before: dict[str, float], after: dict[str, float]) -> set[str]:
    return {tenant for tenant in OTHERS if after[tenant] > SLOWER * before[tenant]}
