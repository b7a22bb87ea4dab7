"""How costs grow: with the log, and with ten times the input."""

import itertools
import json
import os
import subprocess
import sys
from statistics import median
from time import perf_counter

import pytest

import eventlog
from eventlog.events import DatasetDeclared, Note, ShardsConsumed
from tests.benchmarks.logs import COMMAND, command, mixed_events


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Workspaces by their number of events, in a home that lasts as long as they do."""
    folder = tmp_path_factory.mktemp("logs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVLOG_HOME", str(folder / "home"))
        sizes = {100: 40, 100_000: 10_000, 1_000_000: 100_000}
        made = {
            size: mixed_events(folder / str(size), size, shards) for size, shards in sizes.items()
        }
        for workspace in made.values():
            command(workspace, "show")
    return folder / "home", made


@pytest.fixture
def sized(logs, monkeypatch):
    monkeypatch.setenv("EVLOG_HOME", str(logs[0]))
    return logs[1]


@pytest.mark.parametrize(
    "line", ["append note text=x", "claim d --run r", "status", "why d 7", "show 50", "prove 50"]
)
def test_a_command_does_not_grow_with_the_log(duel, record, sized, line):
    large, tiny = (
        lambda size=size: command(sized[size], *line.split()) for size in (1_000_000, 100)
    )
    large(), tiny()
    ours, other = duel(large, tiny, 11)
    record(
        f"`{line}` on 1,000,000 events, over 100",
        f"{ours / other:.2f}×",
        "≤ 1.5×",
        f"{ours * 1e3:.0f} against {other * 1e3:.0f} ms",
    )


def peak_megabytes(folder, line):
    measure = (
        "import resource, subprocess, sys\n"
        "status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode\n"
        "assert status == 0 or (status, sys.argv[2]) == (1, 'audit')\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(
        subprocess.check_output([sys.executable, "-c", measure, COMMAND, *line.split()], cwd=folder)
    )
    return peak >> (20 if sys.platform == "darwin" else 10)


@pytest.mark.parametrize(
    "line",
    [
        "replay --json",
        "verify",
        "export -o /dev/null",
        "log --json --dataset d",
        "diff 50",
        "why d",
        "audit --json",
        "report --format html",
        "report run-1 --format json",
        "shards run-1",
        "sql select(count(*))from(events)",
    ],
)
def test_ten_times_the_log(duel, record, sized, line):
    peaks = []
    ours, other = duel(
        lambda: peaks.append(peak_megabytes(sized[1_000_000], line)),
        lambda: peak_megabytes(sized[100_000], line),
        1,
    )
    record(
        f"`{line}` on 1,000,000 events, over 100,000",
        f"{ours / other:.1f}×",
        "≤ 10×",
        f"{ours:.1f} s, {max(peaks)} MB at most",
    )


def history(size):
    lines = (
        f"processed-data shard {n}/{size} for d\ntrain shard cursor -> {n + 1}\n"
        for n in range(size // 2)
    )
    return "import --oldest-first", "".join(lines)


def registry(size):
    usage = {
        f"d{d}": {f"r{r}": list(range(r, size // 10, 20)) for r in range(20)} for d in range(10)
    }
    return "import", json.dumps({"usage": usage}, indent=2)


def events(size):
    return "append", "".join(
        f'{{"type": "x.eval", "data": {{"step": {n}}}}}\n' for n in range(size)
    )


def manifest(size):
    return "add d --manifest", "".join(f"{n:064x}  data/part-{n}.tar\n" for n in range(size))


def training_log(size):
    bar = "".join(f"\r 12%|█▏   | {n}/9000 [09:33<29:32,  1.32s/it, loss=1.1]" for n in range(5000))
    return "diagnose", (bar + "\n") * (size * 10_000 // len(bar.encode()))


@pytest.mark.parametrize("make", [history, registry, events, manifest, training_log])
def test_ten_times_the_input(duel, record, tmp_path, make):
    for size in (10_000, 100_000):
        words, text = make(size)
        (tmp_path / f"{size}.input").write_text(text, "utf-8")
        eventlog.init(tmp_path / str(size)).close()
    large, small = (
        lambda n=n: command(tmp_path / str(n), *words.split(), f"../{n}.input")
        for n in (100_000, 10_000)
    )
    ours, other = duel(large, small, 1)
    size = f"{os.path.getsize(tmp_path / '100000.input') / 1e6:,.0f} MB"
    record(
        f"`{words}`: {make.__name__.replace('_', ' ')} of {size}, over a tenth",
        f"{ours / other:.1f}×",
        "≤ 10×",
        f"{ours:.1f} s",
    )


def test_ten_thousand_claims(benchmark, record, log):
    log.append(DatasetDeclared("d", 10_000))
    run, seconds = log.run("r"), []

    def claim_a_thousand():
        started = perf_counter()
        for _ in range(1000):
            with run.claim("d") as shard:
                shard.done()
        seconds.append(perf_counter() - started)

    benchmark.pedantic(claim_a_thousand, rounds=10)
    record(
        "10,000 claims: the last thousand, over the first",
        f"{seconds[-1] / seconds[0]:.2f}×",
        "≈ 1×",
        f"{1000 / median(seconds):,.0f} claims/s, each finished",
    )


@pytest.mark.parametrize("changes", ["no file", "the registry"])
def test_tracked_state_files(duel, record, tmp_path, changes):
    logs = [
        eventlog.open(mixed_events(tmp_path / name, 200_000, 100_000))
        for name in ("tracked", "bare")
    ]
    logs[0].write_files()
    shards = itertools.count()

    def write(log):
        log.append(
            Note("x")
            if changes == "no file"
            else ShardsConsumed("side-0", [900_000 + next(shards)], "r")
        )

    ours, other = duel(lambda: write(logs[0]), lambda: write(logs[1]), 51)
    record(
        f"A write that changes {changes}, with 50,000 shards listed, over one with no files",
        f"{ours / other:.1f}×",
        "",
        f"{ours * 1e3:.2f} against {other * 1e3:.2f} ms",
    )
