"""Picks a dataset's own cursor or ready file in a repository that has others like it."""

import re
from collections import defaultdict
from collections.abc import Collection

from eventlog.errors import BadInput
from eventlog.importers.lines import Line
from eventlog.importers.smallfiles import KEYS, dataset_of_file
from eventlog.projections.files import Kind

_SIDE_FILE = r"(?i)(?<![a-z])(?:val|validation|eval|test|dev|old|backups?|bak|copy)(?![a-z])"


class LiveFiles:
    """The files that exist after the commits followed so far, by kind and by named dataset."""

    def __init__(self, datasets: Collection[str]) -> None:
        self._datasets = datasets
        self._paths: dict[tuple[Kind, str | None], set[str]] = defaultdict(set)

    def follow(self, line: Line) -> None:
        for path in (*line.removed, *line.files):
            name, text = dataset_of_file(path, self._datasets), line.files.get(path, "")
            for key, kind in KEYS.items():
                paths = self._paths[kind, name]
                (paths.add if f'"{key}"' in text else paths.discard)(path)

    def better_than(self, path: str, kind: Kind, dataset: str) -> str | None:
        """The dataset's own file, if `path` is not: one that names it, and is no side copy."""
        paths = self._paths[kind, dataset] or self._paths[kind, None]
        best, *others = sorted(paths or [path], key=lambda each: (_rank(each), each))
        if others and _rank(others[0]) == _rank(best):
            raise BadInput(
                f"both {best} and {others[0]} could be the {kind} file of {dataset}",
                "If their folders are datasets, name each with --dataset. "
                "Otherwise import `git log` output, and then the right file.",
            )
        return None if best == path else best


def _rank(path: str) -> tuple[int, int]:
    return bool(re.search(_SIDE_FILE, path)), path.count("/")
