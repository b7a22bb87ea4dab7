"""The JSON values that format 1 allows: those that every JSON library reads alike."""

import json
from math import isfinite
from typing import Any

from eventlog.errors import BadInput

MAX_DEPTH = 64
MAX_INTEGER = 2**53 - 1


def parse_json(text: str | bytes) -> Any:
    """Parse JSON, refusing a duplicate key by name. Bytes may be UTF-8, -16 or -32."""
    try:
        return json.loads(text, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        raise InvalidJson(error) from None
    except RecursionError:
        raise _too_deep("the JSON") from None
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
    if isinstance(value, dict):
        if depth > MAX_DEPTH:
            raise _too_deep(field[:60])
        for key, item in value.items():
            if not isinstance(key, str):
                raise BadInput(f"{field} has the key {key!r}", "JSON keys are strings.")
            if not key.isascii():
                check_value(key, f"a key in {field}", depth)
            check_value(item, f"{field}.{key}" if field else key, depth + 1)
    elif isinstance(value, str):
        if not value.isascii() and value.encode(errors="ignore").decode() != value:
            raise BadInput(f"{field} holds a lone surrogate", "Give valid Unicode text.")
    elif isinstance(value, int):
        if not -MAX_INTEGER <= value <= MAX_INTEGER:
            raise BadInput(f"{field} is an integer beyond ±(2^53−1)", "Write it as a string.")
    elif isinstance(value, float):
        if not isfinite(value):
            raise BadInput(f"{field} is NaN or infinite", "Write it as a string or null.")
    elif isinstance(value, list | tuple):
        if depth > MAX_DEPTH:
            raise _too_deep(field[:60])
        for position, item in enumerate(value):
            check_value(item, f"{field}[{position}]", depth + 1)
    elif hasattr(value, "tolist"):  # NumPy and torch values
        check_value(value.tolist(), field, depth)
    elif value is not None:
        raise BadInput(f"{field} is a {type(value).__name__}", "Convert it to a JSON value.")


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


def _too_deep(what: str) -> BadInput:
    return BadInput(f"{what} is nested more than {MAX_DEPTH} levels deep", "Flatten it.")
