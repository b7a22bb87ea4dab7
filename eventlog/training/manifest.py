"""Reads a list of files whose digests are already known."""

import csv
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from eventlog.chain.values import InvalidJson, parse_json
from eventlog.errors import BadInput
from eventlog.host.userfiles import decode_text, parse_document, read_file
from eventlog.shardset import shard_number

_DIGEST = r"(?:sha256:)?([0-9a-fA-F]{64})"
_COLUMNS = {"file": "path", "name": "path", "filename": "path", "url": "uri", "size": "bytes"}
_COLUMNS |= {"digest": "sha256", "hash": "sha256", "sha256sum": "sha256", "checksum": "sha256"}
_HINT = (
    "A manifest is `sha256sum` output, or CSV, JSON or JSON Lines with path and sha256 "
    "(and perhaps bytes, shard and uri)."
)


class KnownFile(Struct, frozen=True):
    path: str | None
    sha256: str
    bytes: int | None = None
    shard: int | None = None
    uri: str | None = None


def read_manifest(path: str) -> list[KnownFile]:
    files = []
    for where, row in _rows(decode_text(read_file(path))):
        try:
            files.append(_known_file(row))
        except BadInput as error:
            raise BadInput(f"{path}, {where}: {error.message}", _HINT) from None
    if not files:
        raise BadInput(f"{path} lists no files", _HINT)
    return files


def _rows(text: str) -> Iterator[tuple[str, Any]]:
    lines = [
        (f"line {number}", line.strip())
        for number, line in enumerate(re.split(r"\r\n?|\n", text), 1)
        if line.strip(" \t,;") and not line.lstrip().startswith(("#", "```"))
    ]
    if not lines:
        return
    if lines[0][1].startswith(("{", "[")):
        yield from _json_rows(text, lines)
        return
    header = next((at for at, (_, line) in enumerate(lines[:4]) if _is_header(line)), None)
    if header is None:
        yield from ((where, _plain_row(line)) for where, line in lines)
        return
    delimiter = max(",;\t", key=lines[header][1].count)
    try:
        names, *cells = csv.reader((line for _, line in lines[header:]), delimiter=delimiter)
    except csv.Error as error:
        raise BadInput(f"the manifest is not valid CSV: {error}", _HINT) from None
    for (where, _), row in zip(lines[header + 1 :], cells, strict=False):
        yield where, dict(zip(names, map(str.strip, row), strict=False))


def _is_header(line: str) -> bool:
    names = {_column(cell.strip(' "')) for cell in re.split("[,;\t]", line)}
    return "sha256" in names and bool(names & {"path", "uri"})


def _json_rows(text: str, lines: list[tuple[str, str]]) -> Iterator[tuple[str, Any]]:
    try:
        document = parse_json(text) if lines[0][1].startswith("[") else parse_document(text)
    except InvalidJson as error:
        if error.cause.msg != "Extra data":
            raise
        for where, line in lines:
            try:
                yield where, parse_json(line)
            except BadInput:
                raise BadInput(f"{where} of the manifest is not valid JSON", _HINT) from None
        return
    if isinstance(document, dict):
        lists = [value for value in document.values() if isinstance(value, list)]
        if len(lists) == 1:
            document = lists[0]
        elif "sha256" in map(_column, document):
            document = [document]
        else:
            document = [
                {"path": path, **(value if isinstance(value, dict) else {"sha256": value})}
                for path, value in document.items()
            ]
    for number, row in enumerate(document, 1):
        yield f"entry {number}", row


def _plain_row(line: str) -> dict[str, str] | None:
    if match := re.fullmatch(rf"{_DIGEST}(?:\s+\*?|[,;]\s*)(.+)", line):
        return {"sha256": match[1], "path": match[2]}
    if match := re.fullmatch(rf"SHA256 \((.+)\) = {_DIGEST}", line):
        return {"sha256": match[2], "path": match[1]}
    if match := re.fullmatch(rf"(.+)[\s,;]{_DIGEST}", line):
        return {"sha256": match[2], "path": match[1].rstrip(" \t,;")}
    return None


def _column(name: str) -> str:
    name = name.strip().lower().replace("-", "")
    return _COLUMNS.get(name, name)


def _known_file(row: Any) -> KnownFile:
    fields = (
        {_column(k): v for k, v in row.items() if v not in ("", None)}
        if isinstance(row, dict)
        else {}
    )
    digest = re.fullmatch(_DIGEST, str(fields.get("sha256")))
    path, uri, size = fields.get("path"), fields.get("uri"), str(fields.get("bytes", ""))
    if not digest or not isinstance(path or uri, str) or not isinstance(uri or "", str):
        raise BadInput("a path and a SHA-256 of 64 hex digits are needed")
    if size and not re.fullmatch(r"\d{1,15}(\.0+)?|\d(\.\d+)?[eE]\+?(0?\d|1[0-4])", size):
        raise BadInput("the size is not a whole number of bytes")
    if path is not None and "://" in path:
        path, uri = None, uri or path
    shard = shard_number(fields["shard"]) if "shard" in fields else None
    return KnownFile(path, digest[1].lower(), int(float(size)) if size else None, shard, uri)
