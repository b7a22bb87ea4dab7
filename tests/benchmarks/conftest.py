"""Every figure is a ratio between two things timed in turn, in one run. Nothing fails on time."""

from statistics import median
from time import perf_counter

import pytest

_ROWS = []


def timed(work):
    started = perf_counter()
    work()
    return perf_counter() - started


@pytest.fixture
def record():
    """`record(work, figure, target, detail)` adds a row to the table at the end."""
    return lambda *row: _ROWS.append(row)


@pytest.fixture
def duel(benchmark):
    """`duel(ours, other, rounds)`: each one's median seconds. `other` runs before each round."""

    def run(ours, other, rounds, prepare=lambda: None):
        others = []

        def setup():
            others.append(timed(other))
            prepare()

        benchmark.pedantic(ours, setup=setup, rounds=rounds)
        benchmark.extra_info["other_median"] = median(others)
        return benchmark.stats.stats.median, median(others)

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios")
    terminalreporter.line("| work | measured | target | detail |\n|---|--:|--:|---|")
    for row in _ROWS:
        terminalreporter.line("| " + " | ".join(row) + " |")
