"""Markdown tables, a row as soon as it is measured."""


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def head(*titles: str) -> None:
    row(*titles)
    print("|---" * len(titles) + "|")


def target(text: str, met: bool) -> str:
    return text if met else f"{text}: **missed**"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{1000 * seconds:.{0 if seconds >= 0.01 else 2}f} ms"


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.{0 if count >= 1e7 else 1}f} MB"
