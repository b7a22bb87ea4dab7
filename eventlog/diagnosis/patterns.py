"""The typed form of `patterns.toml`, which documents each field."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Literal, TypeVar

import msgspec


class Regex:
    """A pattern in verbose syntax: white space in it is layout, and `\\s` is a space."""

    def __init__(self, source: str) -> None:
        compiled = re.compile(source, re.VERBOSE | re.ASCII)
        self.search = compiled.search
        self.finditer = compiled.finditer
        self.split = compiled.split


class Rule(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    anchors: list[str]
    match: Regex
    unless: Regex | None = None


class FailureRule(Rule):
    cause: str
    signal: bool = False
    begins: bool = False
    ends: bool = False


class MarkerRule(Rule):
    means: Literal[
        "launch",
        "startup",
        "perhaps",
        "finished",
        "closing",
        "epochs",
        "checking",
        "training",
        "ignored",
        "chained",
    ]


class Cause(msgspec.Struct, forbid_unknown_fields=True):
    advice: str | None = None
    overrides: list[str] = []
    reason: Regex | None = None


class Words(msgspec.Struct, forbid_unknown_fields=True):
    harmless_before: Regex
    harmless: Regex
    training_label: Regex
    other_work: Regex
    clause_end: Regex
    denial_before: Regex
    denial_after: Regex


class Patterns(msgspec.Struct, forbid_unknown_fields=True):
    causes: dict[str, Cause]
    words: Words
    failures: list[FailureRule]
    markers: list[MarkerRule]
    bars: list[Rule]
    steps: list[Rule]
    epochs: list[Rule]
    losses: list[Rule]


@cache
def patterns() -> Patterns:
    data = tomllib.loads(files(__package__).joinpath("patterns.toml").read_text("utf-8"))
    return msgspec.convert(data, Patterns, dec_hook=lambda kind, source: kind(source))


@cache
def anchors() -> frozenset[bytes]:
    """Lower-case words, one of which is in every line that any rule matches."""
    known = patterns()
    groups = known.failures, known.markers, known.bars, known.steps, known.epochs, known.losses
    return frozenset(word.encode() for rules in groups for rule in rules for word in rule.anchors)


AnyRule = TypeVar("AnyRule", bound=Rule)


def first_match(rules: Iterable[AnyRule], line: str) -> tuple[AnyRule, re.Match[str]] | None:
    lowered = line.lower()
    for rule in rules:
        if (
            any(map(lowered.__contains__, rule.anchors))
            and (match := rule.match.search(line))
            and not (rule.unless and rule.unless.search(line))
        ):
            return rule, match
    return None
