"""The geometry of the HTML report's pictures. Every picture's size is bounded, whatever the log."""

from collections.abc import Iterator
from math import ceil

from msgspec import Struct

from eventlog.reports.document import DatasetFacts, Document, Move
from eventlog.shardset import ShardSet, parse_shards

WIDTH = 960
RUN_STYLES = 8
_COLUMNS = {240: 24, 2_000: 60, 12_000: 120, 40_000: 240, 160_000: 480}
"""How many columns a map has, by the most cells that suit them."""
_MOST_CELLS = max(_COLUMNS)
_MOST_RUNS_APART = 12
_RARE = 60
"""On a fine map, a state with no more cells than this is ringed, so that it can be found."""
_STATES = {
    "held-out": "held out",
    "claimed": "claimed or planned",
    "elsewhere": "consumed, but not in these weights",
    "passed": "handed out, with no proof of training",
    "not-ready": "not ready",
    "free": "unused",
}


class Patch(Struct, frozen=True):
    """One entry of a map's legend, and its cells."""

    label: str
    style: str
    shards: ShardSet
    partial: bool = False
    is_mark: bool = False
    """Whether it is drawn over other patches."""


class ShardMap:
    def __init__(self, document: Document, name: str, styles: dict[str, str]) -> None:
        self.patches = _patches(document, name, styles)
        self.count = max((patch.shards.max() + 1 for patch in self.patches), default=0)
        self.shards_a_cell = max(ceil(self.count / _MOST_CELLS), 1)
        self.cells = ceil(self.count / self.shards_a_cell)
        self.columns = next(wide for most, wide in _COLUMNS.items() if self.cells <= most)
        self.side = WIDTH // self.columns
        self.height = ceil(self.cells / self.columns) * self.side
        self.is_numbered = self.side >= 40

    def painted(self) -> list[Patch]:
        """Rare states last, so that they show where one cell stands for several shards."""
        return sorted(self.patches, key=lambda patch: (patch.is_mark, -len(patch.shards)))

    def outline(self, patch: Patch) -> str:
        """A path that covers a patch's cells with few rectangles."""
        cells, side, parts = self._cells(patch), self.side, []
        following = cells.shift(1)
        for start, end in zip(cells - following, following - cells, strict=True):
            while start < end:
                row, column = divmod(start, self.columns)
                across = min(end - start, self.columns - column)
                down = (end - start) // across if across == self.columns else 1
                wide = across * side
                parts.append(f"M{column * side} {row * side}h{wide}v{down * side}h-{wide}z")
                start += across * down
        return "".join(parts)

    def rings(self, patch: Patch) -> list[tuple[int, int]]:
        if self.side > 8 or len(patch.shards) > _RARE:
            return []
        corners = map(self.corner, self._cells(patch))
        return [(x + self.side // 2, y + self.side // 2) for x, y in corners]

    def corner(self, cell: int) -> tuple[int, int]:
        row, column = divmod(cell, self.columns)
        return column * self.side, row * self.side

    def row_labels(self) -> Iterator[tuple[int, int]]:
        """The first shard of every few rows, with the row's top."""
        for row in range(0, self.height // self.side, ceil(40 / self.side)):
            yield row * self.columns * self.shards_a_cell, row * self.side

    def about(self, shard: int) -> str:
        return "; ".join(patch.label for patch in self.patches if shard in patch.shards)

    def _cells(self, patch: Patch) -> ShardSet:
        if (each := self.shards_a_cell) == 1:
            return patch.shards
        cells = range(patch.shards.min() // each, patch.shards.max() // each + 1)
        return ShardSet(
            c for c in cells if patch.shards.range_cardinality(c * each, (c + 1) * each)
        )


def run_styles(document: Document) -> dict[str, str]:
    """Each run's colour and texture. Where there are too many, the older ones share one."""
    runs = [run.name for run in document.runs]
    apart = runs if len(runs) <= _MOST_RUNS_APART else runs[-RUN_STYLES:]
    return {name: f"run{number % RUN_STYLES}" for number, name in enumerate(apart)}


def _patches(document: Document, name: str, styles: dict[str, str]) -> list[Patch]:
    patches: dict[str, Patch] = {}
    for layer in document.datasets[name].map:
        is_partial = layer.state == "partial"
        if layer.run is None:
            label, style = _STATES.get(layer.state, layer.state), str(layer.state)
        else:
            style = styles.get(layer.run, "earlier")
            label = (
                f"{'partly ' * is_partial}in {layer.run if layer.run in styles else 'earlier runs'}"
            )
        patch = patches.setdefault(label, Patch(label, style, ShardSet(), is_partial))
        patch.shards.update(parse_shards(layer.shards))
    voided = ShardSet(s for reset in document.resets if reset.dataset == name for s in reset.shards)
    spoiled = ShardSet(document.holdout.trained_on.get(name, ()))
    marks = [
        Patch("once voided by a reset", "voided", voided, is_mark=True),
        Patch("held out, yet trained on", "spoiled", spoiled, is_mark=True),
    ]
    return [patch for patch in (*patches.values(), *marks) if patch.shards]


class CursorChart:
    """The cursor against event number, since order comes from that and never from a clock."""

    HEIGHT = 130
    _MOST_MARKS = 300

    def __init__(self, dataset: DatasetFacts) -> None:
        moves = self._moves = dataset.moves
        self.first, self.last = moves[0].seq, moves[-1].seq
        self.top = max(1, *(max(move.before, move.to) for move in moves))
        turns = [move for move in moves if move.kind != "move"]
        self.turn_count = len(turns)
        self.turns = turns[-self._MOST_MARKS :]
        self.kinds = {move.kind for move in turns}

    def x(self, seq: int) -> int:
        return 24 + (WIDTH - 72) * (seq - self.first) // max(self.last - self.first, 1)

    def y(self, cursor: int) -> int:
        return self.HEIGHT - self.HEIGHT * cursor // self.top

    def line(self) -> str:
        """Steps, with slopes where moves between two were left out of the sample."""
        at = self._moves[0].before
        parts = [f"M0 {self.y(at)}"]
        for move in self._moves:
            x = self.x(move.seq)
            parts.append(f"H{x}" if move.before == at else f"L{x} {self.y(move.before)}")
            parts.append(f"V{self.y(at := move.to)}")
        return "".join(parts) + f"H{WIDTH}"

    def labelled(self) -> Iterator[Move]:
        """The turns that have room for a caption."""
        free_from = -WIDTH
        for move in self.turns:
            if self.x(move.seq) >= free_from:
                free_from = self.x(move.seq) + 55 + 7 * len(str(move.seq))
                yield move
