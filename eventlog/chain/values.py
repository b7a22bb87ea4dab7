"""The JSON values that format 1 allows: those that every JSON library reads alike."""

import json
from math import isfinite
from typing import Any

from eventlog.errors import BadInput
from eventlog.text import shorten

MAX_DEPTH = 64
MAX_INTEGER = 2**53 - 1
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


def parse_json(text: str | bytes) -> Any:
    """Parse JSON, refusing a duplicate key by name. Bytes may be UTF-8, -16 or -32."""
    try:
        return json.loads(text, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        raise InvalidJson(error) from None
    except RecursionError:
        raise BadInput(f"the JSON {_TOO_DEEP}", "Flatten it.") from None
    except UnicodeDecodeError:
        raise BadInput("the JSON is not valid Unicode text", "Save it as UTF-8.") from None
    except ValueError:
        raise BadInput("a number has thousands of digits", "Write it as a string.") from None


class InvalidJson(BadInput):
    def __init__(self, error: json.JSONDecodeError) -> None:
        super().__init__(
            f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}",
            "Mend the JSON there.",
        )
        self.cause = error


def check_value(value: Any, field: str, depth: int) -> None:
    """Refuse, by field name, anything in `value` that JSON would not carry unchanged.

    `depth` is the level at which `value` stands; an event's own braces are level 1.
    """
    if fault := _find_fault(value, depth):
        path, why, hint = fault
        raise BadInput(f"{shorten((field + path).lstrip('.'), 80)} {why}", hint)


def _find_fault(value: Any, depth: int) -> tuple[str, str, str] | None:
    """The path to the first fault, what is wrong there, and what to do."""
    if isinstance(value, str):
        if not value.isascii() and value.encode(errors="ignore").decode() != value:
            return "", "holds a lone surrogate", "Give valid Unicode text."
    elif isinstance(value, int):
        if not -MAX_INTEGER <= value <= MAX_INTEGER:
            return "", "is an integer beyond ±(2^53−1)", "Write it as a string."
    elif isinstance(value, float):
        if not isfinite(value):
            return "", "is NaN or infinite", "Write it as a string or null."
    elif depth > MAX_DEPTH and isinstance(value, dict | list | tuple):
        return "", _TOO_DEEP, "Flatten it."
    elif isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                return "", f"has the key {key!r}", "JSON keys are strings."
            if fault := _find_fault(item, depth + 1) or (not key.isascii() and _find_fault(key, 0)):
                return f".{key}{fault[0]}", fault[1], fault[2]
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            if fault := _find_fault(item, depth + 1):
                return f"[{position}]{fault[0]}", fault[1], fault[2]
    elif hasattr(value, "tolist"):  # NumPy and torch values
        return _find_fault(value.tolist(), depth)
    elif value is not None:
        return "", f"is a {type(value).__name__}", "Convert it to a JSON value."
    return None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise BadInput(
                f"duplicate JSON key {key!r}",
                "Merge or rename the two: most readers silently keep only the last.",
            )
        members[key] = value
    return members
