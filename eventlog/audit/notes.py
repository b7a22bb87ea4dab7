"""Reads a registry's notes for what they say about how many shards a run used."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from eventlog.state.ledger import nfc
from eventlog.text import shorten

_COUNT = re.compile(
    r"(?<![\w.,/~-])(\d{1,3}(?:,\d{3}){1,2}|\d{1,8})(?: ?(?:of|/) ?\d{1,8})?"
    r"(?: (?!of\b)([^\W\d][\w.-]{0,80}))?[ -]?shards?\b",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[.!?](?:\s|$)|[;\n]")
_NAME_FOLLOWS = re.compile(
    r"(?i) (?:was |were )?(?:\w+ed )?(?:by|for|in|of|from|(?:went )?to) ([^,()]*)"
)
_NOT_A_TOTAL = set(
    "about additional another approx around each every extra first last least more most new next "
    "per plan planned plans plus remaining roughly skipped will".split()
)
_SIZES = {"has", "have", "holds", "contains"}
_COMMON_WORDS = {"run", "the", "and", "data", "train", "training", "stage", "model", "test"}
_REACH = 8
"""How many words may lie between a name and its count."""


class Said(Struct, frozen=True):
    run: str
    dataset: str | None
    count: int
    words: str


def counts_in(notes: object, runs: Iterable[str], datasets: Iterable[str]) -> Iterator[Said]:
    """Each count of shards that stands beside a run's name, however that is punctuated.

    A part of a name is enough, if only one run has it: `ft 2` is the run `base-ft2`.
    """
    run_names = _spellings(runs)
    dataset_names = {"".join(_words(name)): name for name in datasets}
    for clause in (part for text in _texts(notes) for part in _CLAUSE_END.split(nfc(text))):
        start = 0
        for match in _COUNT.finditer(clause):
            before = clause[max(start, match.start() - 400) : match.start()]
            follows = _NAME_FOLLOWS.match(clause[match.end() : match.end() + 200])
            after = _words(re.split(r"\band\b", follows[1])[0])[:_REACH] if follows else []
            start = match.end()
            near, between = _words(before)[-_REACH:], _words(match[2] or "")
            run = _nearest(after, run_names, from_end=False) or _nearest(near, run_names)
            is_size = _SIZES.intersection(near[-1:]) and _nearest(near[-3:], dataset_names)
            if run and not (is_size or _NOT_A_TOTAL.intersection([*near[-3:], *between])):
                dataset = _nearest([*near[-3:], *between, *after], dataset_names)
                words = " ".join(f"{before}{match[0]}".split()[-5:]) + ")" * before.endswith("(")
                yield Said(run, dataset, int(match[1].replace(",", "")), shorten(words, 80))


def _texts(notes: object) -> Iterator[str]:
    if isinstance(notes, str):
        yield notes
    elif isinstance(notes, list):
        yield from (text for item in notes for text in _texts(item))
    elif isinstance(notes, dict):
        yield from (f"{key}: {text}" for key, item in notes.items() for text in _texts(item))


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[\s!-/:-@\[-`{-~–—]+", text.casefold()) if word]


def _spellings(runs: Iterable[str]) -> dict[str, str]:
    """Each run by its words joined up, and by any stretch of them that is its alone."""
    whole: dict[str, set[str]] = {}
    parts: dict[str, set[str]] = {}
    for run in runs:
        words = _words(run)[:_REACH]
        whole.setdefault("".join(words), set()).add(run)
        for part in ("".join(words[i : j + 1]) for j in range(len(words)) for i in range(j + 1)):
            if len(part) > 1 and not part.isdigit() and part not in _COMMON_WORDS:
                parts.setdefault(part, set()).add(run)
    # An ambiguous spelling is kept, as "", so that a name further off is not taken in its place.
    return {key: min(found) if len(found) == 1 else "" for key, found in (parts | whole).items()}


def _nearest(words: list[str], names: dict[str, str], from_end: bool = True) -> str | None:
    """The name that the stretch of words nearest one end spells. Longer stretches come first."""
    stretches = [(i, j) for j in range(len(words), 0, -1) for i in range(j)]
    for i, j in stretches if from_end else sorted(stretches, key=lambda s: (s[0], -s[1])):
        if (name := names.get("".join(words[i:j]))) is not None:
            return name or None
    return None
