"""What all events share."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, final

from msgspec import Meta, Struct

from eventlog.chain.values import MAX_INTEGER
from eventlog.shardset import MAX_SHARDS, format_shards

Shard = Annotated[int, Meta(ge=0, lt=MAX_SHARDS)]
Position = Annotated[int, Meta(ge=0, le=MAX_SHARDS)]
Count = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Integer = Annotated[int, Meta(ge=-MAX_INTEGER, le=MAX_INTEGER)]

TYPES: dict[str, type["Event"]] = {}
"""Every built-in event class, by its type."""


class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """An event, or an object inside one. Fields left at their defaults are not stored."""


class Event(Part, frozen=True, kw_only=True):
    """A built-in event. `meta` is free-form: stored and signed, and ignored by the state."""

    TYPE: ClassVar[str]
    WRITTEN_BY: ClassVar[str | None] = None
    """The command that writes this type, if users may not append it themselves."""

    meta: dict[str, Any] | None = None

    def __init_subclass__(cls) -> None:
        TYPES[cls.TYPE] = cls

    def summary(self) -> str:
        """What happened, in a line of plain words."""
        raise NotImplementedError


@final
class Custom(Struct, frozen=True):
    """An `x.*` event: any JSON object, stored and signed, and ignored by the state."""

    type: str
    data: dict[str, Any]


class Evidence(Part, frozen=True):
    """What a training log showed. `lines` is an excerpt; `sha256` is of the whole file."""

    lines: list[str] = []
    progress: str | None = None
    step: Count | None = None
    total: Count | None = None
    file: str | None = None
    sha256: str | None = None


def named(dataset: str, shards: Iterable[int]) -> str:
    """Shards as messages name them: `web/0-4,7`."""
    return f"{dataset}/{format_shards(shards) or 'none'}"


def because(reason: str | None) -> str:
    return f": {reason}" if reason else ""
