"""Finds the holdouts that a registry names only in its prose."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from eventlog.errors import BadInput
from eventlog.projections.registry import Document
from eventlog.shardset import ShardSet, parse_shards
from eventlog.state.ledger import ByDataset, add_shards, nfc

_HOLDOUT = r"(?i)\b(?:hold|held)(?:ing)?(?:[ _-]?outs?| \S+ out)\b"
_NOT = r"(?:\b(?:no|not|never|no longer|former|formerly|(?:removed|released|dropped) from)|n't)"
_DENIED = (
    rf"(?i){_NOT}(?: (?:in|an?|the|our|part of|be|been|yet|really)\b)* (?:hold|held)"
    r"|out (?:ppl|perplexity|loss|acc|accuracy|score)\b"
)
_USED = r"(?i)\b(?:train(?:s|ed|ing)? on|use[sd]?|consumed?|took|saw|ran on|next|free)\b"
_NOT_USED = rf"(?i){_NOT}(?: (?:be|been|to|ever))* (?:train|use|consume)|\b(?:for|as) (?!train|v\d)"
_PART_END = r"(?i)(?:,? (?:and|but|while|whereas|with)|,) (?!\d)| \((?=[a-z]+:? [a-z])"
_WHOLE = r"(?!\w|\.\d|/| ?%| (?:shards|steps|tokens)\b)"
_UNIT = r"(?:[kmgt]i?b|[kmb]|(?:doc(?:ument)?|sample|example|row|file|hour|clip|line|run|epoch)s?)"
# After the first, a number that a unit follows is no shard: "web/163, 2 GB".
_FURTHER = rf"\d{{1,9}}{_WHOLE}(?! {_UNIT}\b)"
_RANGE = rf"(?:(?:-|–|\.\.)\d{{1,9}}(?!\w)|(?: ?(?:-|–|\.\.) ?| to | through ){_FURTHER})?"
_NUMBER = rf"\d{{1,9}}{_WHOLE}"
_SHARDS = rf"[\[{{]?(?P<shards>{_NUMBER}{_RANGE}(?:(?:, ?|,? and | ?& ?){_FURTHER}{_RANGE})*)"
_BEFORE_SHARDS = r"(?: ?[/:#] ?|/shard[_-]?|,? shards? #?| (?=[\[{]))"
_ITEM = r"(?:[-*•] ?)?\S+ ?[/:] ?\[?[\d, –-]+\]?\.?(?: \(.*)?"


def holdouts_in_notes(document: Document, datasets: Iterable[str]) -> ByDataset:
    """Shards such as `web/163` or `shards 3-4 of web`, in clauses that speak of holding out."""
    found: ByDataset = {}
    for _, mentions in _read(document, datasets):
        for name, shards in mentions:
            add_shards(found, name, shards)
    return found


def unread_holdouts(document: Document, datasets: Iterable[str]) -> list[str]:
    """The clauses that speak of holding out and give a number, but no known dataset's shard."""
    return [
        clause
        for clause, mentions in _read(document, datasets)
        if not mentions and re.search(rf"(?<![a-zA-Z\d.]){_NUMBER}", clause)
    ]


def _read(
    document: Document, datasets: Iterable[str]
) -> Iterator[tuple[str, list[tuple[str, ShardSet]]]]:
    names = {name.casefold(): name for name in datasets}
    name = "|".join(map(re.escape, sorted(names.values(), key=len, reverse=True))) or "(?!)"
    forms = (
        rf"(?i)(?<![\w-])(?P<name>{name}){_BEFORE_SHARDS}{_SHARDS}",
        rf"(?i)(?<![\w-])(?P<name>{name})['\"]?,? {_SHARDS}(?=[).,]|$| \(| (?:is|are|was|were) )",
        rf"(?i)\bshards? #?{_SHARDS} (?:of|in|from) (?P<name>{name})(?![\w-])",
    )
    for key, value in document.items():
        for clause in filter(
            None, map(_on_holdouts, _clauses(key, value) if key != "usage" else ())
        ):
            mentions = []
            for match in (match for form in forms for match in re.finditer(form, clause)):
                with suppress(BadInput, KeyError):
                    listed = re.sub(r"(?i)and|&", ",", match["shards"])
                    shards = parse_shards(re.sub(r"(?i) (?:to|through) ", "-", listed))
                    mentions.append((names[match["name"].casefold()], ShardSet(shards)))
            yield clause, mentions


def _on_holdouts(clause: str) -> str:
    """A clause, less its parts that deny a holdout or tell what a run used."""
    if not re.search(_HOLDOUT, clause):
        return ""
    parts = re.split(_PART_END, clause)
    stances = list(map(_stance, parts))
    # A bare name goes with the part before it, and at the start with the one after.
    stance, kept = next((each for each in stances if each is not None), False), []
    for part, own in zip(parts, stances, strict=True):
        if stance := stance if own is None else own:
            kept.append(part)
    return ", ".join(kept)


def _stance(part: str) -> bool | None:
    if re.search(_HOLDOUT, part):
        return not re.search(_DENIED, part)
    return False if re.search(_USED, part) and not re.search(_NOT_USED, part) else None


def _clauses(key: str, value: Any) -> Iterator[str]:
    """Prose cut at full stops and semicolons. A key such as `holdout` goes before its value."""
    label = f"{key}: " if re.search(_HOLDOUT, key.replace("_", " ")) else ""
    if isinstance(value, str):
        heading = label
        for clause in re.split(r"(?<!\.)\.\s|[;\n]", nfc(value)):
            clause = " ".join(clause.split())
            is_item = bool(re.fullmatch(_ITEM, clause))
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
