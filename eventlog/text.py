"""Small pieces of wording that messages share."""

import re
from collections.abc import Iterable

# Control characters, line separators, text-direction overrides and lone surrogates.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def is_printable(text: str) -> bool:
    """Unlike `str.isprintable`, this allows the zero-width marks that Khmer and others need."""
    return text.isprintable() or not re.search(_UNSAFE, text)


def printable(text: str) -> str:
    """`text` on one line, with whatever could drive a terminal spelled out as an escape."""
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda match: match[0].encode("unicode_escape").decode(), text)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def quoted(word: str) -> str:
    """A name as it must be typed in a command that a message suggests."""
    from shlex import quote

    return quote(word)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, with a space after it, or nothing."""
    from difflib import get_close_matches

    spelled = {each.casefold(): each for each in known}
    near = get_close_matches(word[:200].casefold(), spelled, n=1)
    return f"Did you mean {spelled[near[0]]!r}? " if near else ""
