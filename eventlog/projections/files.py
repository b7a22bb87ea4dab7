"""Which state files a ledger has, what they are called and what they hold."""

import json
import os
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, Literal

from msgspec import Struct

from eventlog.errors import BadInput
from eventlog.events import JsonStyle
from eventlog.host.userfiles import decode_text, parse_document
from eventlog.projections.jsonstyle import dump
from eventlog.projections.registry import newest_layout, registry_document, shards_in
from eventlog.state.ledger import Dataset, Ledger
from eventlog.workspace import FileNames

Kind = Literal["registry", "cursor", "ready"]

_ONE_LINE = JsonStyle(indent=None, comma=", ")
_ESCAPES = {ord(mark): f"%{ord(mark):02X}" for mark in "%/\\"} | {n: f"%{n:02X}" for n in range(32)}
_LONGEST_NAME_BYTES = 160


class StateFile(Struct, frozen=True):
    path: str
    """From the folder that the files are written to."""
    kind: Kind
    dataset: str | None
    changed: int | None
    """The `seq` of the last event that changed it, or None if the log has no such file yet."""

    def document(self, ledger: Ledger) -> dict[str, Any]:
        if self.dataset is None:
            return registry_document(ledger)
        dataset = ledger.datasets.get(self.dataset) or Dataset(self.dataset)
        if self.kind == "cursor":
            return {"next_index": dataset.cursor}
        return {"done": list(dataset.ready or ())}

    def content(self, ledger: Ledger, document: dict[str, Any]) -> bytes:
        return dump(document, newest_layout(ledger).style if self.dataset is None else _ONE_LINE)


def possible_files(ledger: Ledger, names: FileNames, since: int = 0) -> Iterator[StateFile]:
    """Every file that a ledger has or could come to have; with `since`, those changed since."""
    if ledger.registry_changed >= since:
        yield StateFile(os.path.normpath(names.registry), "registry", None, ledger.registry_changed)
    for name, dataset in ledger.datasets.items():
        if dataset.cursor_changed >= since:
            yield StateFile(
                path_for(names.cursor, name), "cursor", name, dataset.cursor_changed or None
            )
        if dataset.ready_changed >= since:
            yield StateFile(
                path_for(names.ready, name), "ready", name, dataset.ready_changed or None
            )


def state_files(ledger: Ledger, names: FileNames, since: int = 0) -> list[StateFile]:
    return [file for file in possible_files(ledger, names, since) if file.changed is not None]


def path_for(template: str, dataset: str) -> str:
    """A dataset's file. Its name is escaped so that it cannot lead out of the folder."""
    name = dataset.translate(_ESCAPES)
    if name.startswith("."):
        name = "%2E" + name[1:]
    if len(encoded := name.encode()) > _LONGEST_NAME_BYTES:
        start = encoded[: _LONGEST_NAME_BYTES - 17].decode(errors="ignore")
        name = f"{start}%{sha256(encoded).hexdigest()[:16]}"
    return os.path.normpath(os.fsdecode(template.replace("{dataset}", name).encode()))


def meaning_of(document: Any) -> str:
    """A digest that formatting, key order and the spelling of shard numbers do not change."""
    text = json.dumps(_normal(document), sort_keys=True)
    return sha256(text.encode()).hexdigest()[:32]


def meaning_in(content: bytes) -> str | None:
    try:
        return meaning_of(parse_document(decode_text(content)))
    except BadInput:
        return None


def _normal(value: Any, is_shards: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            key: _normal(item, is_shards or key in ("usage", "done", "next_index"))
            for key, item in value.items()
        }
    if is_shards:
        try:
            shards = shards_in(value if isinstance(value, list) else [value])
        except BadInput:
            return value
        return sha256(shards.to_array()).hexdigest()
    return value
