"""What a release stored opens, whole, in every later one."""

import io
import json
from pathlib import Path

import pytest

import eventlog
from eventlog.events import TYPES, Note
from tests.frozen import layouts
from tests.frozen.story import KEY

FOLDERS = sorted(Path(__file__).parent.glob("logs/*/"))


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def only_fields_of(expected, found):
    """Later releases may add fields to a record, but not datasets, runs, claims or shards."""
    found = {key: found[key] for key in expected}
    for group in ("datasets", "runs", "claims"):
        found[group] = {
            name: {field: record[field] for field in expected[group][name]}
            for name, record in found[group].items()
        }
    return found


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("kind", ["export", *layouts.KINDS])
def test_a_frozen_log_gives_the_same_state_and_files(folder, kind, new_store, server_for, tmp_path):
    target = folder / "export.jsonl"
    if kind != "export":
        server = server_for(kind) if kind in ("s3", "postgres") else None
        target = layouts.put_back(kind, new_store(kind), server, folder)
    expected = json.loads((folder / "expected.json").read_text())
    with eventlog.open(target, key=KEY) as log:
        log.export(export := io.BytesIO())
        assert export.getvalue() == (folder / "export.jsonl").read_bytes()
        for state in (log.state(), log.replay()):
            assert only_fields_of(expected["state"], state.to_dict()) == expected["state"]
        for run, shards in expected["weights"].items():
            assert log.report(run).to_dict()["shards"] == shards
        log.write_files(tmp_path / "files")
        assert files_in(tmp_path / "files") == files_in(folder / "files")
        if kind != "export":
            assert log.append(Note("ចប់ — the end"), idempotency_key="end").repeated
            log.append(Note("later"))
            assert log.verify().size == expected["state"]["size"] + 1


def test_every_event_type_is_frozen():
    lines = b"".join((folder / "export.jsonl").read_bytes() for folder in FOLDERS).splitlines()
    assert {*TYPES, "x.eval"} - {json.loads(line).get("type") for line in lines} == set()
