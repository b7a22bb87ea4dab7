"""Tells from its content whether a file is a log, a proof or a report."""

import os
import re
from json import detect_encoding
from typing import Literal

from eventlog.host.userfiles import json_start

SIGNED_SUFFIX = ".intoto.json"
"""Added to a page's name, for the signed form that stands beside it."""

_ENOUGH = 4096
_REPORT = r'\s*(?:\{\s*"(?:payload|payloadType|signatures|report)"|<!doctype html|# Training data)'


def kind_of(path: str) -> Literal["log", "proof", "report"]:
    """Anything else counts as a log, whose reader says what is wrong with it."""
    if not os.path.isfile(path):
        return "log"
    with open(path, "rb") as file:
        content = file.read(_ENOUGH)
    start = content.decode(detect_encoding(content), errors="replace")
    if start.lstrip().startswith("c2sp.org/tlog-proof"):
        return "proof"
    start = start[json_start(start) or 0 :]
    return "report" if re.match(_REPORT, start) or os.path.isfile(path + SIGNED_SUFFIX) else "log"
