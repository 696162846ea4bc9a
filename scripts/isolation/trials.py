"""Runs each event in each set-up, and writes the results.

Usage: trials.py LAB BUILD FORM SEED BUDGET FILE
"""
import json
import os
import platform
import sys
import threading
import time
from pathlib import Path

import design
import predictions
from design import CULPRIT, EVENTS, OTHERS, SETUPS, Event, Form, Json
from measures import Calm, measure
from rig import Broken, Rig, Run
from traffic import Outcome, schedule

AIM_EVENTS = ["control", "noisy"]


class Experiment:
    def __init__(self, rig: Rig, form: Form, seed: int) -> None:
        self.rig = rig
        self.form = form
        self.seed = seed
        self.spare = form.spare
        self.repeated = 0
        self.step = 0
        self.steps = sum(1 + len(events) for events in [*form.events.values(), AIM_EVENTS])

    def announce(self, setup: str, title: str) -> None:
        self.step += 1
        print(f"[{self.step:2}/{self.steps}] {SETUPS[setup]:25}{title:20}", end="", flush=True)

    def onset(self, event: Event) -> list[Outcome]:
        """The usual traffic while workers die, until the checks have caught up."""
        outcomes: list[Outcome] = []
        killer = threading.Timer(self.form.onset / 3, self.rig.kill, [event.fails])
        requests = schedule(self.seed, event, 0, self.form.onset)
        killer.start()
        while True:
            dead = self.rig.dead()
            outcomes += self.rig.send(requests).outcomes
            killer.join()
            self.rig.await_checks(event.fails)
            if not event.poison or self.rig.dead() == dead:
                return outcomes

    def steady(self, event: Event, window: float) -> Run:
        return self.rig.send(schedule(self.seed, event, self.form.warm_up, window))

    def try_again(self, machine: Json, start: float) -> bool:
        """Only the machine's lag decides, never a result."""
        cost = time.monotonic() - start
        if not machine["bottleneck"]:
            return False
        if cost > self.spare:
            print("(the machine was late) ", end="")
            return False
        print("(late, again) ", end="", flush=True)
        self.spare -= cost
        self.repeated += 1
        return True

    def calm(self, window: float) -> Calm:
        self.rig.revive()
        while True:
            start = time.monotonic()
            calm = Calm(self.steady(EVENTS["control"], window))
            if not self.try_again(calm.machine, start):
                return calm

    def trial(self, setup: str, event: Event, calm: Calm, window: float) -> Json:
        reaches = predictions.reaches(self.rig)
        predicted = {"impact": predictions.impact(self.rig, event, reaches[CULPRIT]),
                     "odds": predictions.odds(self.rig, setup, event)}
        while True:
            start = time.monotonic()
            onset = self.onset(event) if event.poison or event.fails else []
            run = self.steady(event, window)
            measured = measure(event, calm, onset, run, window, self.rig.dead(), reaches)
            self.rig.revive()
            if not self.try_again(measured["machine"], start):
                return predicted | measured

    def series(self, setup: str, events: list[str], window: float) -> list[Json]:
        self.announce(setup, "Calm, to compare")
        calm = self.calm(window)
        print(flush=True)
        trials = []
        for name in events:
            self.announce(setup, EVENTS[name].title)
            trial = self.trial(setup, EVENTS[name], calm, window)
            print(f"{trial['affected']:4} affected, {trial['out']:4} out", flush=True)
            trials.append({"setup": setup, "event": name, "window": window} | trial)
        return trials

    def run(self, budget: int) -> Json:
        trials = []
        for setup, events in self.form.events.items():
            self.rig.configure(design.configuration(setup, self.seed, budget))
            trials += self.series(setup, events, self.form.window)
        print(f"The aim, with trials of {self.form.aim_window} s:")
        aim = self.series("budgets", AIM_EVENTS, self.form.aim_window)
        return {"trials": trials, "aim": aim, "repeated": self.repeated}


def main(lab: str, build: str, form: str, seed: str, budget: str, file: str) -> None:
    start = time.monotonic()
    results: Json = {
        "form": form,
        "seed": int(seed),
        "budget": int(budget),
        "others": len(OTHERS),
        "kernel": platform.release(),
        "cpus": os.cpu_count(),
    }
    rig = Rig(Path(lab), Path(build))
    results |= Experiment(rig, design.FORMS[form], int(seed)).run(int(budget))
    results["seconds"] = round(time.monotonic() - start)
    Path(file).write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Broken as error:
        sys.exit(f"\nscripts/experiment: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
