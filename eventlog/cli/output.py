"""Results go to stdout, and messages to stderr. Users' text never drives the terminal."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

import msgspec

from eventlog.errors import EvlogError
from eventlog.events.base import named
from eventlog.masking import mask_known
from eventlog.text import printable

_COLOURS = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


def say(*lines: str, colour: str | None = None, to: TextIO | None = None) -> None:
    """Print lines, each wrapped to the width of a terminal, and whole in a pipe."""
    stream = to or sys.stdout
    for line in map(printable, lines):
        stream.write(paint(_wrapped(line, stream), colour, stream) + "\n")


def tell(*lines: str) -> None:
    """A message that is not the result."""
    say(*lines, to=sys.stderr)


def say_json(result: Any) -> None:
    """One line of JSON. Results with a `to_dict` say how they look; Structs need none."""
    document = result.to_dict() if hasattr(result, "to_dict") else result
    sys.stdout.write(msgspec.json.encode(document, enc_hook=_as_json).decode() + "\n")


def show(result: Any, as_json: bool, lines: Iterable[str] | None = None) -> None:
    """Print a result as JSON, or else as `lines`, which by default are its `str`."""
    if as_json:
        say_json(result)
    else:
        say(*(str(result).split("\n") if lines is None else lines))


def shards_text(by_dataset: Mapping[str, Iterable[int]]) -> str:
    return ", ".join(named(*item) for item in by_dataset.items()) or "no shards"


def paint(text: str, colour: str | None, stream: TextIO | None = None) -> str:
    if colour is None or not (stream or sys.stdout).isatty():
        return text
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m"


def terminal_width(stream: TextIO | None = None) -> int | None:
    stream = stream or sys.stdout
    return os.get_terminal_size(stream.fileno()).columns or 80 if stream.isatty() else None


def report_error(error: EvlogError) -> int:
    say(f"error: {mask_known(error.message)}", colour="red", to=sys.stderr)
    for line in mask_known(error.hint).split("\n") if error.hint else ():
        # Never wrapped: a hint may be a command to copy.
        sys.stderr.write(printable(line) + "\n")
    return error.status


def _wrapped(line: str, stream: TextIO) -> str:
    width = terminal_width(stream)
    if width is None or len(line) <= width:
        return line
    from textwrap import fill

    margin = " " * (len(line) - len(line.lstrip()) + 4)
    return fill(
        line, width, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
    )


def _as_json(value: Any) -> Any:
    return value.to_dict() if hasattr(value, "to_dict") else list(value)
