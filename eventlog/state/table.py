"""A mapping for the parts of the state that grow with the log."""

from collections.abc import Iterator
from typing import Any, Generic, Protocol, TypeVar

Key = TypeVar("Key", int, str)
Value = TypeVar("Value")


class SavedRows(Protocol):
    def get(self, key: Any) -> Any: ...

    def keys(self) -> Iterator[Any]: ...


class Table(Generic[Key, Value]):
    """Rows that a snapshot loads only when asked for, so that opening a log stays cheap.

    After changing a value in place, assign it again: only assigned rows are saved.
    """

    __slots__ = ("changes", "saved")

    def __init__(self, saved: SavedRows | None = None) -> None:
        self.changes: dict[Key, Value] = {}
        self.saved = saved

    def get(self, key: Key) -> Value | None:
        value = self.changes.get(key)
        if value is None and self.saved is not None:
            value = self.saved.get(key)
        return value

    def __getitem__(self, key: Key) -> Value:
        value = self.get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: Key, value: Value) -> None:
        self.changes[key] = value

    def __iter__(self) -> Iterator[Key]:
        """Every key, in order. This loads the whole table."""
        keys: set[Any] = {*self.changes, *(self.saved.keys() if self.saved else ())}
        return iter(sorted(keys))
