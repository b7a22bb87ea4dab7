"""A history's lines, from subjects, `git log --oneline` or full `git log` output."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from msgspec import Struct

from eventlog.errors import BadInput

MAX_LINE_CHARACTERS = 1 << 20

_HEADER = r"commit ([0-9a-f]{7,64})(?: \(.*\))?"
_GRAPH_HEADER = r"[| ]*\*[|/\\ .-]*(?=commit [0-9a-f]{7})"
_ONE_LINE = r"[*|/\\ ]*([0-9a-f]{7,64})(?:\s+|$)(?:\((?:HEAD|tag:|origin/|grafted)[^()]*\) ?)?(.*)"


class Line(Struct, gc=False):
    """One commit's subject, with whatever else is known of it."""

    where: str
    """How messages point to it: `line 12` or `commit 1a2b3c4`."""
    text: str
    ref: str | None = None
    author: str | None = None
    time: str | None = None
    body: str = ""
    files: dict[str, Any] = {}
    """In a repository: the text of each state file that the commit changed, by path."""
    removed: tuple[str, ...] = ()


def parse_history(text: str, oldest_first: bool) -> list[Line]:
    """The lines, oldest first. Blank lines are passed over."""
    if "\0" in text:
        raise BadInput("the file is not text", "Import a registry, a history, or a git repository.")
    rows = []
    for number, row in enumerate(re.split(r"\r\n?|\n", text), 1):
        if len(row) > MAX_LINE_CHARACTERS:
            raise BadInput(
                f"line {number} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters",
                "A history has one commit subject a line.",
            )
        rows.append(re.sub(r"\x1b\[[0-9;]*m", "", row).rstrip() if "\x1b" in row else row.rstrip())
    lines = _full_log(_without_graph(rows)) or _subjects(rows)
    times = [line.time for line in lines if line.time]
    is_rising = len(times) == len(lines) and times == sorted(times) and len(set(times)) > 1
    return lines if oldest_first or is_rising else lines[::-1]


def _subjects(rows: list[str]) -> list[Line]:
    lines = [
        Line(f"line {n}", row.strip()) for n, row in enumerate(rows, 1) if row.strip("*|/\\ \t")
    ]
    matches = [re.fullmatch(_ONE_LINE, line.text) for line in lines]
    if 2 * sum(map(bool, matches)) > len(lines):
        for line, match in zip(lines, matches, strict=True):
            if match:
                line.ref, line.text = match[1], match[2]
    return lines


def _without_graph(rows: list[str]) -> list[str]:
    """Full `git log --graph` output, less the drawing, which has one width for each commit."""
    if not re.match(_GRAPH_HEADER, next(filter(None, rows), "")):
        return rows
    plain, width = [], 0
    for row in rows:
        if header := re.match(_GRAPH_HEADER, row):
            width = header.end()
        plain.append(row[width:] if row.strip("|/\\_ ") else "")
    return plain


def _full_log(rows: list[str]) -> list[Line]:
    starts = [
        at
        for at, row in enumerate(rows)
        if row[:7].lower() == "commit "
        and re.fullmatch(_HEADER, row, re.IGNORECASE)
        and any(re.match(r"(?i)(author|merge):", each) for each in rows[at + 1 : at + 8])
    ]
    return [
        _commit(at, rows[at:end]) for at, end in zip(starts, [*starts[1:], len(rows)], strict=False)
    ]


def _commit(at: int, rows: list[str]) -> Line:
    line = Line(f"line {at + 1}", "", rows[0].split()[1].lower())
    message: list[str] = []
    for number, row in enumerate(rows[1:], at + 2):
        header = None if message else re.match(r"(?i)([a-z]+):\s*(.*)", row)
        if header and header[1].lower() == "author":
            line.author = without_address(header[2])
        elif header and header[1].lower() in ("date", "authordate"):
            line.time = parse_date(header[2])
        elif header or not (row or message):
            continue
        elif not row or row.startswith(("    ", "\t")) or not message:
            if not message:
                line.where = f"line {number}"
            message.append(row.strip())
        else:
            break  # a diff, or the list of files
    subject, _, body = "\n".join(message).strip().partition("\n\n")
    line.text, line.body = " ".join(subject.split("\n")), body
    return line


def without_address(author: str) -> str | None:
    return " ".join(word for word in author.partition("<")[0].split() if "@" not in word) or None


def parse_date(text: str) -> str | None:
    """One of git's date formats as RFC 3339 in UTC, or None if it fixes no moment."""
    for parse in (datetime.fromisoformat, _default_date, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            time = parse(text.replace(" +", "+").replace(" -", "-") if text[:4].isdigit() else text)
            if time.tzinfo is not None:
                return time.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return None


def _default_date(text: str) -> datetime:
    """`Sat Aug 8 12:00:00 2026 +0700`, read without regard to the locale."""
    _, month, day, clock, year, zone = text.split()
    return parsedate_to_datetime(f"{day} {month} {year} {clock} {zone}")
