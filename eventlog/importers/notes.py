"""Finds the holdouts that a registry names only in its prose."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from eventlog.errors import BadInput
from eventlog.projections.registry import Document
from eventlog.shardset import parse_shards
from eventlog.state.ledger import ByDataset, add_shards, nfc

_HOLDOUT = r"(?i)\b(?:hold|held)[ _-]?outs?\b"
_DENIED = r"(?i)\b(?:no|not|never|no longer|former|formerly|was|were)\b(?: an?| the)? (?:hold|held)"
_NUMBER = r"\d{1,9}(?: ?(?:-|–|\.\.) ?\d{1,9})?(?!\w|\.\d|/| (?:shards|steps|tokens)\b)"
_SHARDS = rf"[\[{{]?(?P<shards>{_NUMBER}(?:(?:, ?|,? and | ?& ?){_NUMBER})*)"


def holdouts_in_notes(document: Document, datasets: Iterable[str]) -> ByDataset:
    """Shards such as `web/163` or `shards 3-4 of web`, in clauses that speak of holding out."""
    names = {name.casefold(): name for name in datasets}
    found: ByDataset = {}
    clauses = [
        clause for key, v in document.items() if key != "usage" for clause in _clauses(key, v)
    ]
    clauses = [c for c in clauses if re.search(_HOLDOUT, c) and not re.search(_DENIED, c)]
    if not clauses or not names:
        return found
    name = "|".join(map(re.escape, sorted(names.values(), key=len, reverse=True)))
    forms = (
        rf"(?i)(?<![\w-])(?P<name>{name})(?: ?[/:#] ?|,? shards? #?| (?=[\[{{])){_SHARDS}",
        rf"(?i)\bshards? #?{_SHARDS} (?:of|in|from) (?P<name>{name})(?![\w-])",
    )
    for clause in clauses:
        for match in (match for form in forms for match in re.finditer(form, clause)):
            with suppress(BadInput, KeyError):
                shards = parse_shards(re.sub(r"(?i)and|&", ",", match["shards"]))
                add_shards(found, names[match["name"].casefold()], shards)
    return found


def _clauses(key: str, value: Any) -> Iterator[str]:
    """Prose cut at full stops and semicolons. A key such as `holdout` goes before its value."""
    label = f"{key}: " if re.search(_HOLDOUT, key.replace("_", " ")) else ""
    if isinstance(value, str):
        heading = label
        for clause in re.split(r"(?<!\.)\.\s|[;\n]", nfc(value)):
            clause = " ".join(clause.split())
            is_item = bool(re.fullmatch(r"(?:[-*•] ?)?\S+ ?/ ?[\d, –-]+\.?(?: \(.*)?", clause))
            # `holdout: a/1; b/2` and a list under a heading go on speaking of holdouts.
            yield (heading if is_item else label) + clause
            if not is_item:
                heading = "holdout: " if re.match(rf"\W*{_HOLDOUT[4:]}", clause.lower()) else label
    elif isinstance(value, dict):
        for inner, item in value.items():
            if label and isinstance(item, int | list):
                yield f"holdout: {nfc(inner)}/{item}"
            else:
                yield from _clauses(key if label else inner, item)
    elif isinstance(value, list):
        for item in value:
            yield from _clauses(key, item)
