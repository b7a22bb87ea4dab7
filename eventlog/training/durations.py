"""Lengths of time as people type them."""

import re
from datetime import timedelta

from eventlog.errors import BadInput
from eventlog.text import shorten

Duration = timedelta | str | float
"""`12h`, `1h30m`, a number of seconds, or a timedelta."""

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_PART = r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|min|[smhd]|$) ?"
_LONGEST = timedelta(days=3650)


def parse_duration(duration: Duration) -> timedelta:
    if not isinstance(duration, timedelta):
        text = str(duration).strip().lower()
        parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART}){{1,4}}", text) else []
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
        length = timedelta(seconds=min(seconds, 2 * _LONGEST.total_seconds()))
    else:
        length = duration
    if not timedelta() < length <= _LONGEST:
        raise BadInput(
            f"{shorten(str(duration), 40)!r} is not a length of time of up to ten years",
            "Write it like 90s, 20m, 12h or 1h30m.",
        )
    return length
