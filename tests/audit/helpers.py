import json
from pathlib import Path

from eventlog.chain.lines import Imported


def adopt(log, *events, source="old.txt", **origin):
    """Write facts as an import does: even against the rules."""
    imported = Imported(source, **origin)
    log.write(lambda transaction: [transaction.adopt(e, imported, None) for e in events])


def import_registry(evlog, usage, notes="", datasets=("web",)):
    Path("old.json").write_text(json.dumps({"version": 1, "usage": usage, "notes": notes}))
    evlog("import old.json", *(f"--dataset={name}" for name in datasets))


def found(log, code):
    return [finding for finding in log.audit().findings if finding.code == code]


def only(log, code):
    [finding] = found(log, code)
    return finding
