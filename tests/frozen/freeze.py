"""Freezes today's layouts in a new folder: `FROZEN=NAME pytest tests/frozen/freeze.py`.

Do that when a layout or an event type changes, and never alter a folder that was released.
"""

import json
import os
from pathlib import Path

import eventlog
from eventlog.stores import git, postgres, sqlite
from tests.frozen import layouts, story


def test_freeze(workspace, new_store, server_for, monkeypatch):
    folder = Path(__file__).parent / "logs" / os.environ["FROZEN"]
    folder.mkdir(parents=True)
    # So that a small log has commits that span rows, and more than one segment.
    monkeypatch.setattr(sqlite, "_ROW_BYTES", 4000)
    monkeypatch.setattr(postgres, "_ROW_BYTES", 4000)
    monkeypatch.setattr(git, "_SEGMENT_BYTES", 20_000)
    with eventlog.init(workspace, key=story.KEY) as log:
        story.tell(log, monkeypatch)
        with open(folder / "export.jsonl", "wb") as export:
            log.export(export)
        log.write_files(folder / "files")
        expected = {
            "state": log.replay().to_dict(),
            "weights": {run: log.report(run).to_dict()["shards"] for run in log.state().runs},
        }
        (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        for kind in layouts.KINDS:
            log.push(url := new_store(kind))
            server = server_for(kind) if kind in ("s3", "postgres") else None
            layouts.take(kind, url, server, folder)
    assert list(folder.glob("directory/packs/**/*.jsonl"))
