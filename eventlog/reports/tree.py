"""Lays out runs and checkpoints as a tree, a row each, with branches in lanes."""

from collections import Counter

from msgspec import Struct

from eventlog.reports.document import Document, RunFacts, Saved

ROW, LANE = 30, 18
_MOST_ROWS = 60
_ALL_SHOWN = 24


class Node(Struct):
    """A run's start, or a checkpoint."""

    run: RunFacts
    saved: Saved | None
    parent: "Node | None" = None
    skipped: int = 0
    """Checkpoints between it and its parent that are not shown."""
    row: int = -1
    lane: int = 0

    @property
    def order(self) -> tuple[int, bool]:
        return (self.saved.seq, True) if self.saved else (self.run.seq, False)

    @property
    def x(self) -> int:
        return LANE // 2 + self.lane * LANE

    @property
    def y(self) -> int:
        return ROW // 2 + self.row * ROW

    @property
    def edge(self) -> str:
        parent = self.parent
        if parent is None or parent.row < 0:
            return ""
        bend = parent.y + ROW // 2 * (1 if self.row > parent.row else -1)
        return f"M{parent.x} {parent.y}Q{self.x} {parent.y} {self.x} {bend}V{self.y}"


class Tree:
    def __init__(self, document: Document) -> None:
        chosen = document.checkpoint.seq if document.checkpoint else None
        nodes = _nodes(document)
        nodes = nodes if len(nodes) <= _ALL_SHOWN else _landmarks(nodes, chosen)
        self.rows = nodes[-_MOST_ROWS:]
        self.hidden = len(nodes) - len(self.rows)
        for row, node in enumerate(self.rows):
            node.row = row
        self.width = LANE * _assign_lanes(self.rows)
        self.height = ROW * len(self.rows)


def _nodes(document: Document) -> list[Node]:
    starts = {run.name: Node(run, None) for run in document.runs}
    saves: dict[int | None, Node] = {}
    by_run: dict[str | None, list[Node]] = {name: [] for name in starts}
    for saved in document.checkpoints:
        if start := starts.get(saved.run):
            saves[saved.seq] = Node(start.run, saved, saves.get(saved.after, start))
            by_run[saved.run] += [] if saved.abandoned else [saves[saved.seq]]
    for start in starts.values():
        start.parent = saves.get(start.run.resumed_checkpoint)
        if start.parent is None and start.run.resumed_from in starts:
            before = [n for n in by_run[start.run.resumed_from] if n.order < start.order]
            start.parent = before[-1] if before else starts[start.run.resumed_from]
    return sorted([*starts.values(), *saves.values()], key=lambda node: node.order)


def _landmarks(nodes: list[Node], chosen: int | None) -> list[Node]:
    """Starts, forks, ends and the chosen checkpoint. The plain stretches between are counted."""
    children = Counter(id(node.parent) for node in nodes)
    resumed = {id(node.parent) for node in nodes if node.saved is None}
    plain = {
        id(node)
        for node in nodes
        if node.saved and node.saved.seq != chosen and children[id(node)] == 1
    } - resumed
    for node in nodes:
        if node.parent is not None and id(node.parent) in plain:
            node.skipped, node.parent = node.parent.skipped + 1, node.parent.parent
    return [node for node in nodes if id(node) not in plain]


def _assign_lanes(rows: list[Node]) -> int:
    """A node's newest child in the same run keeps its lane. Returns how many lanes are used."""
    heirs: dict[int, Node] = {}
    for node in sorted(rows, key=lambda node: node.saved is not None):
        if node.parent is not None and 0 <= node.parent.row < node.row:
            heirs[node.parent.row] = node
    continuing = {heir.row for heir in heirs.values()}
    busy_until: list[int] = []
    for node in rows:
        if node.row in continuing:
            continue
        branch = [node]
        while branch[-1].row in heirs:
            branch.append(heirs[branch[-1].row])
        top = node.parent.row if node.parent and 0 <= node.parent.row < node.row else node.row
        lane = next((n for n, end in enumerate(busy_until) if end < top), len(busy_until))
        busy_until[lane : lane + 1] = [branch[-1].row]
        for member in branch:
            member.lane = lane
    return len(busy_until)
