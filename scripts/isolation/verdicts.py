"""What a run says of the aim, and whether the machine let it say anything."""
from design import AIM, MAX_LAG, MAX_STALL, Json


def machine(results: Json) -> str:
    runs = [trial[key] for trial in results["trials"] + results["aim"]
            for key in ("machine", "calm_machine")]
    idle = [run["idle"] for run in runs]
    lag = max(run[f"{part}_lag_p99_ms"] for run in runs for part in ("generator", "worker"))
    figures = (
        f"Timers were up to {lag} ms late at their p99 (the limit is {MAX_LAG * 1000:g}), and the "
        f"generator {max(run['generator_lag_max_ms'] for run in runs)} ms at worst "
        f"({MAX_STALL * 1000:g}). The CPUs were {min(idle):.0%} to {max(idle):.0%} idle. "
        f"Trials repeated because the machine was late: {results['repeated']}.")
    if any(run["bottleneck"] for run in runs):
        return f"THE MACHINE WAS THE BOTTLENECK in some trials, so distrust their times. {figures}"
    return f"The workers set the pace, not the machine. {figures}"


def aim(results: Json) -> str:
    control, noisy = results["aim"]
    allowed = AIM * results["others"]
    if results["form"] == "short":
        return "The aim is not judged: the short form has too few requests."
    if any(run["bottleneck"] for run in (noisy["calm_machine"], noisy["machine"])):
        verdict = "cannot be judged, because the machine was the bottleneck"
    elif control["slowed"] >= allowed:
        verdict = "cannot be judged, because the control misses it too"
    else:
        verdict = "is met" if noisy["slowed"] < allowed else "is MISSED"
    return (
        f"The aim of under {AIM:.0%} {verdict}: with budgets and agents, a tenant at 100 times "
        f"the usual load raised p99 by more than half for {noisy['slowed']} of "
        f"{results['others']:,} others, against {control['slowed']} with no event. By each "
        f"tenant's own requests alone, which are noisier, it is {noisy['slowed_by_own_p99']} "
        f"against {control['slowed_by_own_p99']}.")
