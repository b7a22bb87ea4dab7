"""Which lines of a history were imported before.

Equal lines are separate events, so a line is known by its place: each imported event's `meta`
holds its line's number from the oldest, and a digest of the history up to that line.
"""

from collections.abc import Collection
from hashlib import sha256

from msgspec import Struct

from eventlog.cache.index import Entry, Index
from eventlog.errors import Refused
from eventlog.events.codec import captured_text
from eventlog.importers.lines import Line
from eventlog.importers.rules import normalised

_SHORT_REF = 7
_IGNORED = str.maketrans("", "", " -–—'‘’\"“”")


class Known(Struct, gc=False):
    subject: str
    digest: str
    number: int
    ref: str | None
    time: str | None
    datasets: set[str]


def is_from_history(entry: Entry) -> bool:
    meta = (entry.imported and getattr(entry.data, "meta", None)) or {}
    return isinstance(meta.get("history"), str) and isinstance(meta.get("line"), int)


def known_lines(index: Index) -> list[Known]:
    known: list[Known] = []
    for entry in index.entries(index.imported()):
        if (origin := entry.imported) and is_from_history(entry):
            meta = entry.data.meta
            if not known or known[-1].digest != meta["history"]:
                subject = _subject(origin.text or "")
                known.append(
                    Known(subject, meta["history"], meta["line"], origin.ref, origin.time, set())
                )
            known[-1].datasets.update(entry.subject.shards)
    return known


def digests(lines: list[Line]) -> list[str]:
    running, found = sha256(), []
    for line in lines:
        running.update(_subject(line.text).encode(errors="replace") + b"\n")
        found.append(running.hexdigest()[:16])
    return found


def new_positions(
    lines: list[Line], marks: list[str], known: list[Known], datasets: Collection[str]
) -> list[int]:
    """The positions of the lines to import. `datasets` are those that the user named."""
    if not known:
        return list(range(len(lines)))
    subjects = [_subject(captured_text(line.text)) for line in lines]

    def is_same(at: int, old: Known) -> bool:
        time = lines[at].time
        return subjects[at] == old.subject and (not time or not old.time or time == old.time)

    # The same lines, imported for another dataset, are another history.
    if datasets and not any(old.datasets.intersection(datasets) for old in known):
        known = [old for old in known if not old.datasets and old.ref]
    places = {old.digest: at for at, old in enumerate(known)}
    done, following = 0, len(known)
    for at in reversed(range(len(lines))):
        if (place := places.get(marks[at])) is not None and is_same(at, known[place]):
            done, following = at + 1, place + 1
            break
    else:
        done = _overlap([old.subject for old in known], subjects)
    while done < len(lines) and following < len(known) and is_same(done, known[following]):
        done, following = done + 1, following + 1
    refs = {old.ref[:_SHORT_REF]: old.subject for old in known if old.ref}
    positions = [
        at
        for at in range(done, len(lines))
        if refs.get((lines[at].ref or "")[:_SHORT_REF]) != subjects[at]
    ]
    if positions and not (refs and lines[positions[0]].ref):
        _refuse_rewritten(lines[done], subjects[done:], known[following - 1 :])
    return positions


def _subject(text: str) -> str:
    """A line without the case, spacing, dashes and quotes that editors change."""
    return normalised(text).casefold().translate(_IGNORED)


def _overlap(old: list[str], new: list[str]) -> int:
    """How many of `new`'s first lines are `old`'s last, as from `git log -n`. One is chance."""
    joined, longest = [*new, None, *old[-len(new) :]], [0]
    for at in range(1, len(joined)):
        length = longest[-1]
        while length and joined[at] != joined[length]:
            length = longest[length - 1]
        longest.append(length + (joined[at] == joined[length]))
    return longest[-1] if longest[-1] > 1 else 0


def _refuse_rewritten(first: Line, rest: list[str], from_last_shared: list[Known]) -> None:
    """A history that departs from the imported one and then rejoins it would count twice."""
    start = from_last_shared[0].number if from_last_shared else 0
    went_on = [old for at, old in enumerate(from_last_shared) if at and old.number == start + at]
    present = set(rest)
    repeated = sum(old.subject in present for old in went_on)
    if repeated > 1 and 2 * repeated > len(went_on):
        raise Refused(
            f"this history was imported before, but {first.where} differs from it, "
            "so the lines after it would count twice",
            "Import a file that holds only the new lines.",
        )
