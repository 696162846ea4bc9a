"""What a run says of the aim, and whether the machine let it say anything."""
from design import AIM, MAX_LAG, MAX_STALL, Json


def machine(results: Json) -> str:
    runs = [trial[key] for trial in results["trials"] + results["aim"]
            for key in ("machine", "calm_machine")]
    idle = [run["idle"] for run in runs]
    lag, overhead, stall = (max(run[figure] for run in runs)
                            for figure in ("generator_lag_p99_ms", "overhead_p99_ms", "stall_ms"))
    figures = (
        f"At the p99 of any trial, the generator was up to {lag} ms late, and the machine added up "
        f"to {overhead} ms in all (the limit is {MAX_LAG * 1000:g}). It once added {stall} ms "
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
    # A late machine hides a miss in the calm trial, and feigns one in the noisy trial.
    if noisy["calm_machine"]["bottleneck"] or (noisy["machine"]["bottleneck"]
                                               and noisy["slowed"] >= allowed):
        return "The aim cannot be judged: the machine was late. --aim runs its trials again."
    if control["slowed"] >= allowed:
        verdict = "cannot be judged, because the control misses it too"
    else:
        verdict = "is met" if noisy["slowed"] < allowed else "is MISSED"
    return (
        f"The aim of under {AIM:.0%} {verdict}: with budgets and agents, a tenant at 100 times "
        f"the usual load raised p99 by more than half for {noisy['slowed']} of "
        f"{results['others']:,} others, against {control['slowed']} with no event. By each "
        f"tenant's own requests alone, which are noisier, it is {noisy['slowed_by_own_p99']} "
        f"against {control['slowed_by_own_p99']}.")
