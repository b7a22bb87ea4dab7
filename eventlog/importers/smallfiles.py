"""Imports cursor and ready files, and tells whose they are."""

import os
import re
from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import unquote

from eventlog.errors import BadInput
from eventlog.events import CursorMoved, CursorReset, ShardsReady, ShardsUnready
from eventlog.events.base import named
from eventlog.importers.adoption import Adoption
from eventlog.projections.files import Kind
from eventlog.shardset import ShardSet, shard_number
from eventlog.state.cursor import may_wrap
from eventlog.state.ledger import Dataset, nfc

KEYS: dict[str, Kind] = {"usage": "registry", "next_index": "cursor", "done": "ready"}

_PLAIN_WORDS = set("current data dataset my new old shard shards the train training vq".split())
_SUFFIX = r"(?i)(?:^|_+|[-. ])(?:train[_-])?(?:cursor|ready)(?: ?\(\d+\)| copy)?\.json$"


def kind_of(document: Any) -> Kind | None:
    if isinstance(document, dict):
        return next((kind for key, kind in KEYS.items() if key in document), None)
    return None


def cursor_in(document: dict[str, Any]) -> int:
    return shard_number(document["next_index"])


def ready_in(document: dict[str, Any]) -> ShardSet:
    if not isinstance(document["done"], list):
        raise BadInput("`done` is not a list", 'A ready file looks like {"done": [0, 1]}.')
    return ShardSet(map(shard_number, document["done"]))


def dataset_of_file(path: str, known: Collection[str]) -> str | None:
    """The dataset in a path such as `prefix__speech__ready.json` or `speech/ready.json`."""
    stem, is_set_off = _stem(path)
    if stem and (is_set_off or stem in known):
        return dataset_of_stem(stem, known)
    folder = nfc(os.path.basename(os.path.dirname(path)))
    return folder if folder in known else None


def stray_name(path: str) -> str | None:
    """What may be a dataset's name, in a file's name from which `dataset_of_file` got none."""
    stem, _ = _stem(path)
    return stem if set(re.findall(r"[^\W\d_]+", stem.lower())) - _PLAIN_WORDS else None


def _stem(path: str) -> tuple[str, bool]:
    match = re.search(_SUFFIX, name := os.path.basename(path))
    return (nfc(unquote(name[: match.start()])), "__" in match[0]) if match else ("", False)


def dataset_of_stem(stem: str, known: Collection[str]) -> str:
    """Scripts put prefixes before a dataset's name, joined by `__`."""
    parts = stem.split("__")
    endings = ["__".join(parts[at:]) for at in range(len(parts))]
    if found := next((ending for ending in endings if ending in known), None):
        return found
    last = parts[-1] or stem
    return next((name for name in known if name.casefold() == last.casefold()), last)


def only_dataset(candidates: Sequence[str], what: str) -> str:
    if len(candidates) != 1:
        could = (
            f"could belong to {' or '.join(candidates[:5])}" if candidates else "names no dataset"
        )
        raise BadInput(f"{what} {could}", "Say which with one --dataset NAME.")
    return candidates[0]


def adopt_cursor(adoption: Adoption, dataset: Dataset, to: int, edited_from: int | None) -> None:
    """`edited_from` is what the file held when it was last written or imported."""
    if edited_from is not None and edited_from <= to < dataset.cursor:
        adoption.reading.append(f"the log's cursor is further on already, at {dataset.cursor}")
    elif to < dataset.cursor and adoption.options.reason and not (to == 0 and may_wrap(dataset)):
        from eventlog.diagnosis import cause_of_reason

        reason = adoption.options.reason
        adoption.write(CursorReset(dataset.name, to, reason, cause=cause_of_reason(reason)))
    else:
        adoption.write(CursorMoved(dataset.name, to))


def adopt_ready(
    adoption: Adoption, dataset: Dataset, listed: ShardSet, edited_from: ShardSet | None
) -> None:
    ready = dataset.ready or ShardSet()
    before = ready if edited_from is None else edited_from
    if removed := (before - listed) & ready:
        reason = adoption.reason_to_prune(named(dataset.name, removed), "this ready file")
        adoption.write(ShardsUnready(dataset.name, list(removed), reason))
    if (added := listed - before - ready) or dataset.ready is None:
        adoption.write(ShardsReady(dataset.name, list(added)))
