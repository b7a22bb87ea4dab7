"""Finds the cause in a reason that a person wrote."""

from collections.abc import Iterator

from eventlog.diagnosis.patterns import patterns

_LONGEST = 4000  # Characters read of a reason.


def cause_of_reason(text: str) -> str:
    """The one cause that `text` names and does not deny, or else "unknown"."""
    causes = patterns().causes
    clauses = patterns().words.clause_end.split(text[:_LONGEST].lower().replace("’", "'"))
    named = {cause for clause in clauses for cause in _causes_in(clause)}
    # "Hung on a find_unused_parameters deadlock" names a symptom beside its cause.
    roots = named.difference(*(causes[cause].overrides for cause in named))
    roots = roots - {"exception"} or roots
    return roots.pop() if len(roots) == 1 else "unknown"


def _causes_in(clause: str) -> Iterator[str]:
    known = patterns()
    for name, cause in known.causes.items():
        for match in cause.reason.finditer(clause) if cause.reason else ():
            denied_before = known.words.denial_before.search(clause[: match.start()][-80:])
            if not (denied_before or known.words.denial_after.search(clause[match.end() :])):
                yield name
