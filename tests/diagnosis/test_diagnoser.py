"""Reading: real logs, encodings, chunks and sizes."""

import tracemalloc
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eventlog.diagnosis import Diagnoser, diagnose, diagnoser
from eventlog.errors import BadInput

REAL = Path(__file__).parents[3] / "shared" / "real"
needs_real = pytest.mark.skipif(not REAL.is_dir(), reason="../shared/real is absent")
REAL_LOGS = {
    "startup.log": ("unknown", "unknown", None),
    "logs/time-limit.log": ("time-limit", "unknown", None),
    "logs/cancelled.log": ("cancelled", "partial", 419),
    "logs/trained-then-oom.log": ("out-of-memory", "finished", 62),
    "logs/success.log": ("none", "finished", 312),
    "logs/interrupted.log": ("interrupted", "partial", 262),
    "logs/disk-full.log": ("disk-full", "partial", 200),
    "logs/oom-at-step-0.log": ("out-of-memory", "none", 0),
    "logs/nccl-timeout.log": ("nccl-timeout", "unknown", None),
}
BAR = " 40%|████      | 4/10 [00:04<00:06, 1.00it/s]"
OOM = "torch.OutOfMemoryError: CUDA out of memory."


def fed(*chunks):
    reader = Diagnoser()
    for chunk in chunks:
        reader.feed(chunk)
    return reader


@needs_real
@pytest.mark.parametrize("name", REAL_LOGS)
def test_real_log(name):
    found = diagnose(REAL / name)
    assert (found.cause, found.progress, found.step) == REAL_LOGS[name]


@needs_real
@pytest.mark.parametrize("last", [name for name in REAL_LOGS if name != "startup.log"])
@pytest.mark.parametrize("first", ["cancelled", "disk-full", "interrupted", "time-limit"])
def test_the_last_of_two_real_launches_decides(first, last):
    earlier = (REAL / f"logs/{first}.log").read_bytes()
    found = fed(earlier, b"\n", (REAL / last).read_bytes()).result()
    assert (found.cause, found.progress, found.step) == REAL_LOGS[last]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_encodings_a_byte_at_a_time(encoding, newline):
    data = f"\ufeff{BAR}{newline}\x1b[1;31m{OOM}\x1b[0m\x07{newline}".encode(encoding)
    found = fed(*(bytes([byte]) for byte in data)).result()
    assert found.evidence == [OOM, " ".join(BAR.split())]
    assert (found.cause, found.step, found.total) == ("out-of-memory", 4, 10)


@pytest.mark.parametrize("offset", [1000, diagnoser.BLOCK - 30, diagnoser.BLOCK + 5000])
@pytest.mark.parametrize("filler", [b"x", b"ok\n"])
def test_one_message_is_found_anywhere(filler, offset):
    padding = filler * (offset // len(filler))
    found = fed(padding, f" {OOM} ".encode(), b"y" * diagnoser.BLOCK).result()
    assert found.cause == "out-of-memory"
    assert OOM in found.evidence[0]
    assert len(found.evidence[0]) <= 302


def test_sampled_steps_outlive_an_early_error():
    steps = [f"step {n}/900000 loss 2.50\n" for n in range(300_000)]
    steps.insert(100_000, OOM + "\n")
    found = fed("".join(steps).encode(), b"quiet\n" * 100_000).result()
    assert (found.cause, found.progress, found.step) == ("unknown", "partial", 299_999)


def test_memory_is_bounded_and_bytes_are_counted(tmp_path):
    path = tmp_path / "one-line.log"
    path.write_bytes(b"x" * (48 << 20))
    sizes = []
    tracemalloc.start()
    diagnose(path, sizes.append)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24 << 20
    assert sum(sizes) == 48 << 20


def test_tail():
    reader = fed(b"".join(b"line %d\n" % n for n in range(100)), b"\n\x1b[0mlast \xff")
    assert reader.tail() == [*(f"line {n}" for n in range(93, 100)), "last \ufffd"]


@pytest.mark.parametrize("name", ["missing.log", "."])
def test_unreadable_path(tmp_path, name):
    with pytest.raises(BadInput, match="Cannot read"):
        diagnose(tmp_path / name)


FRAGMENTS = [BAR, OOM, "\r", "\n", "\x1b[", "Epoch 1/2", "step 3/9 loss 1.25", "9" * 1500]


@settings(deadline=None, max_examples=200)
@given(
    opening=st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff"]),
    parts=st.lists(st.binary() | st.sampled_from(FRAGMENTS).map(str.encode), max_size=40),
    cuts=st.lists(st.integers(0, 6000) | st.integers(0, 4), max_size=6).map(sorted),
)
def test_any_bytes_in_any_chunks_give_one_clean_result(opening, parts, cuts):
    data = opening + b"".join(parts)
    with patch.multiple(diagnoser, BLOCK=2048, ENDING=256):
        whole, pieces = fed(data), Diagnoser()
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            pieces.feed(data[start:end])
            pieces.result()
        assert (pieces.result(), pieces.tail()) == (whole.result(), whole.tail())
        for line in whole.result().evidence + whole.tail():
            assert line.isprintable()
            assert len(line) <= 302
