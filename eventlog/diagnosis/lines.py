"""Picks lines out of raw output, and makes them safe to show."""

import re
from collections.abc import Iterator

from eventlog.diagnosis.patterns import anchors

REACH = 1024  # Bytes read on each side of an anchor, however long its line is.
EXCERPT = 300
_END_HITS = 6  # Lines sampled for an anchor at each end of a block,
_SPREAD_HITS = 16  # and between the ends.

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b]{0,512}(?:\x07|\x1b\\)|\(B)")
_PADDING = re.compile(r"([█━─=#])\1{10,}")
# A bar leaves the cursor on its line, so whatever is printed next is glued to it.
_BAR_END = re.compile(r"(\[[\d:]{4,12}<[^\[\]]{0,300}\])")


def every_line(block: bytes) -> Iterator[str]:
    """All the clean lines of a block. An overlong line is sampled."""
    for raw in block.splitlines():
        yield from _clean(raw) if len(raw) <= 2 * REACH else sampled_lines(raw)


def sampled_lines(block: bytes, margin: int = 0) -> Iterator[str]:
    """Clean lines that hold an anchor, in order: a bounded number for each anchor.

    A rare message is found wherever it is, and a million steps cost no more than thirty.
    The last `margin` bytes serve only to complete a line.
    """
    lowered = block.lower()
    absent = {byte for byte in set(b"".join(anchors())) if byte not in lowered}
    spans = {
        span
        for anchor in anchors()
        if absent.isdisjoint(anchor)
        for span in _sample(lowered, anchor, len(block) - margin)
    }
    for start, end in sorted(spans):
        yield from _clean(block[start:end])


def last_lines(block: bytes, count: int) -> list[str]:
    lines = [line for raw in block.splitlines() for line in _clean(raw)]
    return [excerpt(line, len(line) if len(line) > REACH else 0) for line in lines[-count:]]


def excerpt(line: str, at: int = 0) -> str:
    """Cut a line to the part around position `at`."""
    start = max(0, min(at - EXCERPT // 3, len(line) - EXCERPT))
    end = start + EXCERPT
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def line_start(block: bytes | bytearray, at: int) -> int:
    """Where the line that holds `at` starts, or `REACH` bytes back if that is nearer."""
    limit = max(0, at - REACH)
    return max(limit, block.rfind(b"\n", limit, at) + 1, block.rfind(b"\r", limit, at) + 1)


def _span(block: bytes, at: int) -> tuple[int, int]:
    ends = (block.find(newline, at, at + REACH) for newline in (b"\n", b"\r"))
    return line_start(block, at), min((end for end in ends if end >= 0), default=at + REACH)


def _sample(block: bytes, anchor: bytes, limit: int) -> Iterator[tuple[int, int]]:
    if (first := block.find(anchor, 0, limit)) < 0:
        return
    start = limit
    for _ in range(_END_HITS):
        if (at := block.rfind(anchor, first, start)) < 0:
            return
        start, end = _span(block, at)
        yield start, end
    position, hits = first, 0
    while (at := block.find(anchor, position, start)) >= 0:
        span = _span(block, at)
        yield span
        hits += 1
        position = span[1] + (len(block) // _SPREAD_HITS if hits >= _END_HITS else 0)


def _clean(raw: bytes) -> Iterator[str]:
    text = " ".join(_ESCAPE.sub("", raw.decode("utf-8-sig", "replace")).split())
    if not text.isprintable():
        text = "".join(filter(str.isprintable, text))
    text = _PADDING.sub(lambda run: run[1] * 10, text)
    pieces = _BAR_END.sub("\\1\n", text).split("\n")
    return filter(None, map(str.strip, pieces))
