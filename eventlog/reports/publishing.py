"""A report in each of its forms, on the screen or in files."""

import os
from typing import Any

import msgspec

from eventlog.audit.history import History
from eventlog.audit.saving import save
from eventlog.errors import BadInput, Refused
from eventlog.host.feedback import notice
from eventlog.log.core import LogCore
from eventlog.reports import envelope
from eventlog.reports.building import build
from eventlog.reports.document import Document
from eventlog.reports.kinds import SIGNED_SUFFIX
from eventlog.text import is_printable
from eventlog.training.locations import local_path

_FORMS = {
    SIGNED_SUFFIX: "intoto",
    ".intoto.jsonl": "intoto",
    ".intoto": "intoto",
    ".json": "json",
    ".html": "html",
    ".htm": "html",
}


class Report:
    """What the log said at one seal. The same log always gives the same bytes."""

    def __init__(self, log: LogCore, document: Document) -> None:
        self._log = log
        self.document = document

    @property
    def shards(self) -> dict[str, list[int]]:
        return self.document.shards

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self.document))
        return document

    def render(self, format: str = "md") -> str:
        """As `md`, `html`, `json` or `intoto`. Only the last needs a key."""
        if format in ("md", "html"):
            from eventlog.reports.pages import render_page

            return render_page(self.document, format)
        if format == "json":
            return _json_text(self.document)
        if format == "intoto":
            key, public = self._log.signing_key(self._log.newest_head())
            return msgspec.json.encode(envelope.sign(self.document, key, public)).decode() + "\n"
        raise BadInput(f"{format!r} is not a report format", "Choose md, html, json or intoto.")

    def write(self, path: str | os.PathLike[str], format: str | None = None) -> list[str]:
        """Write a file and, beside a page, its signed form if a key is at hand. Returns both."""
        path = os.fspath(path)
        format = format or next((f for e, f in _FORMS.items() if path.lower().endswith(e)), "md")
        self._refuse_hashed_file(path)
        save(self._log, path, self.render(format).encode())
        if format not in ("md", "html") or not os.path.isfile(path) or path.startswith("/dev/"):
            return [path]
        beside = path + SIGNED_SUFFIX
        try:
            signed = self.render("intoto")
        except (BadInput, Refused) as error:
            old = f"; {beside} is from an earlier report" if os.path.exists(beside) else ""
            notice(f"the report is not signed: {error.message}{old}")
            return [path]
        save(self._log, beside, signed.encode())
        return [path, beside]

    def _refuse_hashed_file(self, path: str) -> None:
        if (model := self.document.checkpoint) and model.path:
            inside = os.path.relpath(path, local_path(self._log, model.path))
            if inside == "." or inside in model.files:
                raise BadInput(
                    f"{path} is a file of {self.document.of}, whose digest is on record",
                    "Write the report under another name.",
                )

    def __str__(self) -> str:
        return self.render("md")

    def __repr__(self) -> str:
        return f"<Report of {self.document.of or 'the log'} at {self.document.log.size} events>"

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's leave each other alone."""
        from html import escape

        style = "width:100%;height:44rem;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(self.render("html"))}"></iframe>'


def report(log: LogCore, checkpoint: str | None, against: str | None) -> Report:
    return Report(log, log.query(lambda index: build(History(index), checkpoint, against)))


def _json_text(document: Document) -> str:
    """A line for each field, or for each item of a list, so that two reports can be diffed."""
    fields = []
    for name, value in msgspec.structs.asdict(document).items():
        if isinstance(value, list) and value:
            fields.append(f'  "{name}": [\n    ' + ",\n    ".join(map(_line, value)) + "\n  ]")
        else:
            fields.append(f'  "{name}": {_line(value)}')
    return "{\n" + ",\n".join(fields) + "\n}\n"


def _line(value: object) -> str:
    """JSON leaves some of what could drive a terminal unescaped."""
    text = msgspec.json.encode(value).decode()
    if is_printable(text):
        return text
    return "".join(mark if is_printable(mark) else f"\\u{ord(mark):04x}" for mark in text)
