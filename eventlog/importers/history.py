"""Matches a history's lines, puts them in order, and adopts those that are new."""

import re
from collections import Counter

from eventlog.chain.lines import Imported
from eventlog.errors import BadInput, Refused
from eventlog.host.feedback import Progress
from eventlog.importers import overlap
from eventlog.importers.adoption import Adoption
from eventlog.importers.lines import Line
from eventlog.importers.linewriter import LineWriter
from eventlog.importers.rules import Match, Rule, match_line, normalised
from eventlog.state.ledger import nfc
from eventlog.text import count_of, shorten

_IS_SMALL = re.compile("[0-9]{1,9}").fullmatch


class History:
    """A history that was read and matched, and can then be adopted under the write lock."""

    def __init__(self, lines: list[Line], rules: list[Rule], may_turn: bool = False) -> None:
        """With `may_turn`, undated lines that plainly run backwards are turned round."""
        matches = [match_line(rules, normalised(line.text)) for line in lines]
        self._is_turned = may_turn and not lines[0].time and _runs_backwards(matches)
        self.lines = lines[::-1] if self._is_turned else lines
        self.matches = matches[::-1] if self._is_turned else matches
        self.marks = overlap.digests(self.lines)

    def adopt(self, adoption: Adoption, known: list[overlap.Known]) -> None:
        given = [nfc(name) for name in adoption.options.datasets]
        positions = overlap.new_positions(self.lines, self.marks, known, given)
        writer = LineWriter(adoption, self.lines, self.matches, given)
        source, new = adoption.origin.source, set(positions)
        with Progress("Importing", len(self.lines)) as progress:
            for at, line in enumerate(self.lines):
                progress.advance()
                if at not in new:
                    writer.pass_over(line)
                    continue
                adoption.origin = Imported(source, line.text, line.ref, line.author, line.time)
                adoption.meta = {"line": at + 1, "history": self.marks[at]}
                adoption.where = f"{line.where}: "
                try:
                    writer.write(line, self.matches[at])
                except (BadInput, Refused) as error:
                    error.message = f"{source}, {line.where}: {error.message}"
                    raise
        adoption.origin, adoption.meta, adoption.where = Imported(source), None, ""
        writer.catch_up_on_registries()
        writer.compare_cursor_files()
        adoption.reading += self._describe(adoption, len(positions))

    def _describe(self, adoption: Adoption, new: int) -> list[str]:
        first, last = (shorten(self.lines[at].text, 60) for at in (0, -1))
        old = f", {len(self.lines) - new:,} of them imported before" * (new < len(self.lines))
        unknown = count_of(adoption.unknown_lines, "line")
        advice = ", kept in notes (--rules FILE adds patterns)" * bool(adoption.unknown_lines)
        return [
            f"{count_of(len(self.lines), 'line')}{old}"
            + ", oldest first, as the cursor shows" * self._is_turned,
            f"oldest: {first}",
            f"newest: {last}",
            f"{unknown} that no pattern knows{advice}",
        ]


def _runs_backwards(matches: list[Match | None]) -> bool:
    """Whether the cursors step down by one far more often than up."""
    steps: Counter[int] = Counter()
    last: dict[str | None, int] = {}
    for match in matches:
        if match and match.type == "cursor.moved" and _IS_SMALL(to := match.fields.get("to", "")):
            name = match.fields.get("dataset")
            steps[int(to) - last.get(name, int(to))] += 1
            last[name] = int(to)
    return steps[-1] > 2 + 3 * steps[1]
