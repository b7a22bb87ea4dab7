"""Results that read the same in a terminal and in a notebook."""

from collections.abc import Iterator

from eventlog.text import printable


class Readable:
    __slots__ = ()

    def lines(self) -> Iterator[str]:
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n".join(map(printable, self.lines()))

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(str(self))}</pre>"
