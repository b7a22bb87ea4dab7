"""Turns one line of a history, and the files that its commit changed, into events."""

import re
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from eventlog.errors import BadInput
from eventlog.events import (
    TYPES,
    CursorMoved,
    DatasetDeclared,
    Event,
    Note,
    ShardsReady,
    ShardsUnready,
)
from eventlog.events.codec import captured_text
from eventlog.events.fields import parse_fields
from eventlog.host.userfiles import json_start, parse_document
from eventlog.importers import smallfiles
from eventlog.importers.adoption import Adoption
from eventlog.importers.lines import Line
from eventlog.importers.registry import Version, adopt_registry, checked_registry
from eventlog.importers.rivals import LiveFiles
from eventlog.importers.rules import Match, normalised
from eventlog.projections.jsonstyle import detect_style
from eventlog.shardset import ShardSet, parse_shards, shard_number
from eventlog.state.checks import check_run_name
from eventlog.state.ledger import Dataset, nfc
from eventlog.text import shorten

_CURSOR_TYPES = ("cursor.moved", "cursor.reset")
_NO_REASON = "no reason was given"


class LineWriter:
    def __init__(
        self, adoption: Adoption, lines: list[Line], found: list[Match | None], given: list[str]
    ) -> None:
        self._adoption = adoption
        self._given = given
        self._registries: dict[str, Version] = {}
        self._unread_registries: dict[str, str] = {}
        matches = [match for match in found if match]
        spelled = Counter(m.fields["dataset"] for m in matches if "dataset" in m.fields)
        self._spelling = {name.casefold(): name for name, _ in spelled.most_common()[::-1]}
        self._spelling |= {name.casefold(): name for name in (*adoption.ledger.datasets, *given)}
        named = [self._name(name) for name in spelled]
        self._known = {*named, *adoption.ledger.datasets, *given}
        named += [self._from_stem(m.fields["stem"]) for m in matches if "stem" in m.fields]
        paths = {path: None for line in lines for path in line.files}
        named += filter(None, (smallfiles.dataset_of_file(path, self._known) for path in paths))
        self._named_here = list(dict.fromkeys(named))
        self._known.update(named)
        self._live = LiveFiles(self._known)
        self._passed_over: set[str] = set()
        self._filed_cursors: dict[str, int] = {}
        names = "|".join(map(re.escape, sorted(self._known, key=len, reverse=True)))
        self._mention = re.compile(rf"(?<![\w-])(?:{names or '(?!)'})(?![\w-])", re.IGNORECASE)

    def pass_over(self, line: Line) -> None:
        self._live.follow(line)
        self._unread_registries |= {p: text for p, text in line.files.items() if '"usage"' in text}

    def catch_up_on_registries(self) -> None:
        """Commits that came in as bare subjects may have left a registry that was never read."""
        unread, self._unread_registries = self._unread_registries, {}
        for path, text in unread.items():
            if (document := self._document(path, text)) and "usage" in document:
                self._write_registry(path, text, document, is_change=False)

    def write(self, line: Line, match: Match | None) -> None:
        self.catch_up_on_registries()
        self._live.follow(line)
        cursors, ready, registries = self._read_files(line, match)
        self._filed_cursors |= cursors
        # A subject about a cursor file that was left out, such as evlog's own, goes with it.
        has_file = any('"next_index"' in text for text in line.files.values())
        if match and match.type in _CURSOR_TYPES and has_file and not cursors:
            self._adoption.write(Note(captured_text(line.text)))
        elif match is None or not self._write_match(line, match, cursors, ready):
            self._adoption.unknown_lines += 1
            self._adoption.write(Note(captured_text(line.text)))
            if not cursors and re.search(r"(?i)cursor\b.{0,60}\d", line.text):
                self._adoption.warn(f"{shorten(line.text, 60)!r} moves no cursor, and is a note")
        for name, shards in ready.items():
            self._write_list(line, self._adoption.dataset(name), shards, only_changes=True)
        for name, to in cursors.items():
            dataset = self._adoption.dataset(name)
            if to != dataset.cursor or not dataset.cursor_changed:
                self._adoption.write(CursorMoved(dataset.name, to))
        for each in registries:
            self._write_registry(*each, is_change=True)

    def _read_files(
        self, line: Line, match: Match | None
    ) -> tuple[dict[str, int], dict[str, ShardSet], list[tuple[str, str, Any]]]:
        """The cursors, ready lists and registries of a commit, less what evlog wrote itself."""
        cursors: dict[str, int] = {}
        ready: dict[str, ShardSet] = {}
        registries = []
        for path, text in line.files.items():
            document = self._document(path, text)
            if (kind := smallfiles.kind_of(document)) is None:
                continue
            if kind == "registry":
                registries.append((path, text, document))
                continue
            name = smallfiles.dataset_of_file(path, self._known) or self._owner(line, match)
            time = datetime.fromisoformat(line.time) if line.time else datetime.now(UTC)
            if own := self._live.better_than(path, kind, name):
                if path not in self._passed_over:
                    self._passed_over.add(path)
                    self._adoption.warn(f"{path} was passed over, in favour of {own}")
            elif kind == "ready":
                ready[name] = self._adoption.with_first_hand(
                    name, smallfiles.ready_in(document), time
                )
            elif not self._adoption.first_hand.is_echo(
                name, to := smallfiles.cursor_in(document), time
            ):
                cursors[name] = to
        return cursors, ready, registries

    def compare_cursor_files(self) -> None:
        for name, to in self._filed_cursors.items():
            if to != (cursor := self._adoption.dataset(name).cursor):
                self._adoption.warn(
                    f"the cursor file of {name} last said {to}, and later subjects moved it to "
                    f"{cursor}. If the file is right, import it"
                )

    def _write_match(
        self, line: Line, match: Match, cursors: dict[str, int], ready: dict[str, ShardSet]
    ) -> bool:
        """Write what the subject says. A file from the same commit is believed over it."""
        fields, kind = dict(match.fields), TYPES[match.type]
        count, stem = fields.pop("count", None), fields.pop("stem", None)
        files = cursors if match.type in _CURSOR_TYPES else ready if match.whole_list else {}
        if match.type in _CURSOR_TYPES and "to" not in fields and not cursors:
            return False
        if stem is not None:
            fields["dataset"] = self._from_stem(stem)
        is_optional = "path" in kind.__struct_fields__ and "shard" not in fields
        if "dataset" in fields or ("dataset" in kind.__struct_fields__ and not is_optional):
            name = next(iter(files)) if len(files) == 1 and "dataset" not in fields else None
            name = name or self._owner(line, match, fields.get("dataset"))
            total = None if count is None else shard_number(count)
            if kind is DatasetDeclared:
                fields.setdefault("shards", count or "")
                self._declare(name, fields)
                return True
            dataset = self._adoption.dataset(name, total)
            fields["dataset"] = dataset.name
            if match.whole_list:
                listed = (
                    ready.pop(name) if name in ready else parse_shards(fields.get("shards", ""))
                )
                self._write_list(line, dataset, listed, only_changes=False)
                return True
            if name in cursors and match.type in _CURSOR_TYPES:
                fields["to"] = str(cursors.pop(name))
        self._adoption.write(self._event(line, match.type, fields))
        return True

    def _declare(self, name: str, fields: dict[str, str]) -> None:
        size = self._adoption.ledger.size
        count = shard_number(fields["shards"]) if fields["shards"] else None
        dataset = self._adoption.dataset(name, count)
        if self._adoption.ledger.size == size or "uri" in fields:
            self._adoption.write(DatasetDeclared(dataset.name, count, fields.get("uri")))

    def _event(self, line: Line, type_name: str, fields: dict[str, str]) -> Event:
        names = TYPES[type_name].__struct_fields__
        if "reason" in names:
            reason = _trimmed(fields["reason"]) or line.body if "reason" in fields else line.text
            fields["reason"] = captured_text(reason.strip() or _NO_REASON)
        if "text" in names:
            fields["text"] = captured_text(fields.get("text", line.text))
        if type_name == "cursor.reset":
            from eventlog.diagnosis import cause_of_reason

            fields.setdefault("cause", cause_of_reason(fields["reason"]))
        for word in {"stage", "split"} & fields.keys():
            fields[word] = fields[word].lower()
        if "run" in fields:
            check_run_name(self._adoption.ledger, nfc(fields["run"]))
        event = parse_fields(type_name, [f"{name}={value}" for name, value in fields.items()])
        assert isinstance(event, Event)
        return event

    def _write_list(
        self, line: Line, dataset: Dataset, listed: ShardSet, only_changes: bool
    ) -> None:
        ready = dataset.ready or ShardSet()
        added, removed = listed - ready, ready - listed
        if removed:
            self._adoption.write(
                ShardsUnready(dataset.name, list(removed), captured_text(line.text or "?"))
            )
        if added or dataset.ready is None or not (only_changes or removed):
            self._adoption.write(ShardsReady(dataset.name, list(added or listed)))

    def _write_registry(self, path: str, text: str, document: Any, is_change: bool) -> None:
        style = detect_style(text[json_start(text) or 0 :])
        document, nothing = checked_registry(document), Version({}, {})
        if is_change or not self._adoption.ledger.registries:
            before = self._registries.get(path, nothing)
            if before is nothing:
                self._adoption.reading.append(f"a registry: {path}")
        else:
            before = Version(document, {})  # as imported then, so this only works out its listing
        self._registries[path] = adopt_registry(self._adoption, document, style, before=before)

    def _document(self, path: str, text: str) -> Any:
        """A file that was once committed broken cannot be mended, so it is passed over."""
        try:
            document = parse_document(text)
            checks = {
                "registry": checked_registry,
                "cursor": smallfiles.cursor_in,
                "ready": smallfiles.ready_in,
            }
            if kind := smallfiles.kind_of(document):
                checks[kind](document)
                return document
        except BadInput as error:
            self._adoption.warn(f"{path} was passed over: {error.message}")
        return None

    def _owner(self, line: Line, match: Match | None, said: str | None = None) -> str:
        """The dataset that a line is about."""
        said = said or (match.fields.get("dataset") if match else None)
        if said is not None:
            return self._name(said)
        reason = match.fields.get("reason", "") if match else ""
        before_reason = normalised(line.text).removesuffix(reason)
        candidates = self._given or self._named_here or list(self._adoption.ledger.datasets)
        if len(self._known) > 1:
            for text in (before_reason, reason if len(candidates) > 1 else ""):
                if len(mentioned := {self._name(m) for m in self._mention.findall(text)}) == 1:
                    return mentioned.pop()
        return smallfiles.only_dataset(candidates, repr(shorten(line.text, 60)))

    def _name(self, spelled: str) -> str:
        name = nfc(spelled)
        return (
            name
            if name in self._adoption.ledger.datasets
            else self._spelling.get(name.casefold(), name)
        )

    def _from_stem(self, stem: str) -> str:
        return self._name(smallfiles.dataset_of_stem(stem, self._known))


def _trimmed(reason: str) -> str:
    """The words of a reason, without the dash or brackets that set it off."""
    reason = reason.strip(" -–—:,.;")
    is_bracketed = reason[:1] == "(" and reason.find(")") == len(reason) - 1
    return reason[1:-1] if is_bracketed else reason
