"""Reads files as people save them."""

import io
import os
import re
import sys
from typing import Any

from eventlog.chain.values import MAX_DEPTH, parse_json
from eventlog.errors import BadInput

MAX_FILE_BYTES = 256 << 20
MAX_LINE_BYTES = 16 << 20
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_file(path: str) -> bytes:
    """A whole file or, for `-`, standard input. Reading stops as soon as a limit is passed."""
    content = io.BytesIO()
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            size = os.fstat(file.fileno()).st_size
            while size <= MAX_FILE_BYTES and (block := file.read(MAX_LINE_BYTES)):
                if len(block) == MAX_LINE_BYTES and b"\n" not in block and b"\r" not in block:
                    raise _past_limit(f"a line of {path}", MAX_LINE_BYTES)
                content.write(block)
                size = max(size, content.tell())
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", "Check the path.") from None
    if size > MAX_FILE_BYTES:
        raise _past_limit(path, MAX_FILE_BYTES)
    return content.getvalue()


def _past_limit(what: str, limit: int) -> BadInput:
    return BadInput(
        f"{what} is larger than the limit of {limit >> 20} MB",
        "Check that it is the right file, or split it.",
    )


def decode_text(content: bytes) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    if (best := match.best()) is None:
        raise BadInput("the file is not text", "Save it as UTF-8.")
    return str(best)


def json_start(text: str) -> int | None:
    """Where a JSON object starts, if only a title or a code fence stands above it."""
    match = re.match(
        r"""(?:\s*[^{\s][^\r\n]{0,300}[\r\n]){0,3}?\s*+(?=\{\s*(?:["'}/\w]|$))""", text
    )
    return match.end() if match else None


def parse_document(text: str) -> Any:
    """The JSON in a file's text. Errors give lines as the user's editor shows them."""
    start = json_start(text) or 0
    body = re.sub(r"\r\n?", "\n", text[:start])
    body = re.sub(r"[^\n]", " ", body) + text[start:].rstrip().removesuffix("```")
    document = parse_json(body)
    _check_depth(document, 1)
    return document


def _check_depth(value: Any, depth: int) -> None:
    if not isinstance(value, dict | list):
        return
    if depth > MAX_DEPTH:
        raise BadInput(f"the JSON is nested more than {MAX_DEPTH} levels deep", "Flatten it.")
    for item in value.values() if isinstance(value, dict) else value:
        if not isinstance(item, int):
            _check_depth(item, depth + 1)
