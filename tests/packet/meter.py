"""Measures what a budget admits, in ways that a slow or stalling machine does not disturb."""
import itertools
import multiprocessing
import os
import time
from typing import NamedTuple

from lab import TX

TOLERANCE = 0.05
MOST_FRAMES = 1000000


class Refusal(NamedTuple):
    """How many frames passed before a drop, and the clock just before and after that drop."""
    passed: int
    earliest: float
    latest: float


def passes(lab, frame):
    return lab.inject(frame)[0] == TX


def count_passed(lab, frames):
    return sum(passes(lab, frame) for frame in frames)


def exhaust(lab, frames):
    """Sends the frames in turn until one is dropped."""
    for passed, frame in zip(range(MOST_FRAMES), itertools.cycle(frames)):
        earliest = time.monotonic()
        if not passes(lab, frame):
            return Refusal(passed, earliest, time.monotonic())
    raise AssertionError("nothing was dropped")


def flood(lab, frames, cpus, seconds):
    """Sends from all of these CPUs at once, and returns how many frames passed."""
    context = multiprocessing.get_context("fork")
    total, deadline = context.Value("q"), time.monotonic() + seconds

    def send(cpu):
        os.sched_setaffinity(0, {cpu})
        timely = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.cycle(frames))
        passed = count_passed(lab, timely)
        with total.get_lock():
            total.value += passed

    senders = [context.Process(target=send, args=(cpu,)) for cpu in cpus]
    for sender in senders:
        sender.start()
    for sender in senders:
        sender.join()
    assert not any(sender.exitcode for sender in senders)
    return total.value


def assert_earned(passed, rate, shortest, longest):
    assert (1 - TOLERANCE) * rate * shortest <= passed <= (1 + TOLERANCE) * rate * longest


def assert_burst(lab, frames, rate, burst):
    """A tenant that has been idle gets `burst` seconds' worth at once."""
    start = time.monotonic()
    refusal = exhaust(lab, frames)
    assert_earned(refusal.passed, rate, burst, burst + refusal.latest - start)


def assert_rate(lab, frames, rate, cpus):
    """Between two drops a tenant has saved nothing, so what passed is what it earned."""
    first = exhaust(lab, frames)
    passed = flood(lab, frames, cpus, 1)
    last = exhaust(lab, frames)
    assert_earned(passed + last.passed, rate, last.earliest - first.latest,
                  last.latest - first.earliest)
