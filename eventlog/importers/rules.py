"""Reads the patterns for history lines, and applies them."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from msgspec import Struct

from eventlog.errors import BadInput
from eventlog.events.codec import event_class
from eventlog.host.userfiles import decode_text, read_file
from eventlog.state.ledger import nfc

_HINT = "A rules file is TOML: [[rule]] tables, each with a `type` and a `pattern`."
_NOT_FIELDS = ("count", "stem", "for_dataset")


class Match(Struct, gc=False):
    """What a line says, as text, before the gaps in it are filled."""

    type: str
    fields: dict[str, str]
    whole_list: bool = False


class Rule(Struct, frozen=True):
    type: str
    pattern: re.Pattern[str]
    constants: dict[str, str]
    whole_list: bool


def load_rules(path: str | None) -> list[Rule]:
    """The user's rules, then the built-in ones."""
    return (_parse(decode_text(read_file(path)), path) if path else []) + _built_in()


def normalised(text: str) -> str:
    """A line as patterns see it: single spaces, one kind of arrow, and no bullet."""
    text = " ".join(text.split())
    if not text.isascii():
        text = re.sub("[→⟶➜➔⇒]|[–—]>", "->", nfc(text)).replace("\ufeff", "").replace("‑", "-")
    if ">" in text:
        text = re.sub("-{1,2} ?>|=>", "->", text)
    return text[2:] if text[:2] in ("- ", "* ", "• ") else text


def match_line(rules: list[Rule], text: str) -> Match | None:
    for rule in rules:
        if found := rule.pattern.search(text):
            groups = {
                k.removeprefix("for_"): v for k, v in found.groupdict().items() if v is not None
            }
            return Match(rule.type, rule.constants | groups, rule.whole_list)
    return None


@cache
def _built_in() -> list[Rule]:
    return _parse(files(__package__).joinpath("rules.toml").read_text("utf-8"), "rules.toml")


def _parse(text: str, path: str) -> list[Rule]:
    try:
        tables = tomllib.loads(text).get("rule")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}", _HINT) from None
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadInput(f"{path} holds no [[rule]] tables", _HINT)
    rules = []
    for number, table in enumerate(tables, 1):
        try:
            rules.append(_rule(table))
        except BadInput as error:
            raise BadInput(f"{path}, rule {number}: {error.message}", error.hint or _HINT) from None
    return rules


def _rule(table: dict[str, Any]) -> Rule:
    type_name, pattern = table.pop("type", None), table.pop("pattern", None)
    whole_list = table.pop("whole_list", False) is True
    if not isinstance(type_name, str) or not isinstance(pattern, str):
        raise BadInput("it needs a `type` and a `pattern`")
    if type_name.startswith(("x.", "key.")) or (kind := event_class(type_name)).WRITTEN_BY:
        raise BadInput(f"{type_name} events cannot be imported from a line")
    try:
        compiled = re.compile(pattern, re.IGNORECASE)
    except (re.error, RecursionError, OverflowError) as error:
        raise BadInput(f"its pattern is not a regular expression: {error}") from None
    allowed = {*kind.__struct_fields__, *_NOT_FIELDS} - {"auto", "wrap", "reopen", "meta", "claim"}
    if strangers := {*table, *compiled.groupindex} - allowed:
        raise BadInput(
            f"{type_name} has no field `{min(strangers)}` that a rule can set",
            f"`evlog types {type_name}` lists them.",
        )
    return Rule(type_name, compiled, {key: str(value) for key, value in table.items()}, whole_list)
