"""The medians of what tests/bench/paths measures."""
import collections
import json
import pathlib
import statistics

from rig import output
from table import head, row


def compare() -> None:
    samples = collections.defaultdict(list)
    for line in output(pathlib.Path(__file__).with_name("paths")).splitlines():
        sample = json.loads(line)
        samples[sample["path"]].append(sample)

    def median(path: str, name: str) -> float:
        return float(statistics.median(sample[name] for sample in samples[path]))

    def rate(path: str, name: str) -> str:
        figure = median(path, name)
        return f"{round(figure, -2):,.0f} ({figure / median('Direct', name):.0%})"

    head("Path", "Packets a second", "Connections a second", "Round trip", "Added", "Errors")
    for path, rounds in samples.items():
        if "lacking" in rounds[0]:
            row(path, f"Not measured: {rounds[0]['lacking']}", "", "", "", "")
            continue
        latency = median(path, "microseconds")
        row(path, rate(path, "packets"), rate(path, "connections"), f"{latency:.0f} µs",
            f"{latency - median('Direct', 'microseconds'):.0f} µs",
            str(sum(sample["errors"] for sample in rounds)))
