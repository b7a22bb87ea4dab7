"""Sets of shard numbers, and the `0-4,7` notation for them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pyroaring import BitMap as ShardSet

from eventlog.errors import BadInput

__all__ = ["MAX_SHARDS", "ShardSet", "format_shards", "parse_shards", "shard_number", "span"]

MAX_SHARDS = 10_000_000
_ITEM = r"""["']?(\d{1,30})(?:\.0+)?["']?(?:(?:-|–|\.\.)(\d{1,30}))?"""


def span(start: int, end: int) -> ShardSet:
    """The shards in `range(start, end)`, in constant time."""
    shards = ShardSet()
    if start < end:
        shards.add_range(start, end)
    return shards


def parse_shards(text: str) -> ShardSet:
    """Read `0-4,7` or `[0, 1]`. Ranges include both ends."""
    shards = ShardSet()
    inner = text.strip().removeprefix("[").removesuffix("]")
    for item in re.sub(r" ?(-|–|\.\.) ?", r"\1", " ".join(inner.split())).replace(",", " ").split():
        match = re.fullmatch(_ITEM, item)
        if not match:
            raise BadInput(
                f"{item[:40]!r} is not a shard number or range", "Write shards like 0-4,7."
            )
        first, last = shard_number(int(match[1])), shard_number(int(match[2] or match[1]))
        if first > last:
            raise BadInput(f"the range {item} runs backwards", f"Write it as {last}-{first}.")
        shards.add_range(first, last + 1)
    return shards


def shard_number(value: Any) -> int:
    """A shard's number as people save it: 3, 3.0 or "3"."""
    number = value
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d{1,30})(?:\.0+)?\s*", value)):
        number = int(match[1])
    elif isinstance(value, float) and value.is_integer():
        number = int(value)
    if type(number) is not int or number < 0:
        raise BadInput(
            f"{repr(value)[:40]} is not a shard number", "Shards are whole numbers, from 0."
        )
    if number >= MAX_SHARDS:
        raise BadInput(
            f"shard {number} is past the limit of {MAX_SHARDS:,} shards a dataset",
            "Split the dataset.",
        )
    return number


def format_shards(shards: Iterable[int], most: int | None = 12) -> str:
    """Write `0-4,7`. After `most` ranges the rest is only counted."""
    members = shards if isinstance(shards, ShardSet) else ShardSet(shards)
    parts: list[str] = []
    for first, last in _ranges(members):
        if len(parts) == most:
            return ",".join(parts) + f",… ({len(members):,} in all)"
        parts.append(str(first) if first == last else f"{first}-{last}")
    return ",".join(parts)


def _ranges(shards: ShardSet) -> Iterator[tuple[int, int]]:
    if shards and len(shards) == shards.max() - shards.min() + 1:
        return iter([(shards.min(), shards.max())])
    following = shards.shift(1)
    return zip(shards - following, (following - shards).shift(-1), strict=True)
