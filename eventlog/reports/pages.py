"""Renders a report as Markdown or HTML. Whatever a template prints is escaped for its page."""

import re
from collections.abc import Callable, Iterable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec import Struct

from eventlog.audit.incidents import Failure, Reset, Rollback, evidence_lines
from eventlog.reports import drawing, tree
from eventlog.reports.comparing import describe_launch
from eventlog.reports.document import Document, ShardLists
from eventlog.shardset import format_shards
from eventlog.text import count_of, printable, shorten

_MOST_RANGES, _MOST_DATASETS = 30, 20
_OUTCOMES = {
    "taken-over": "lost its claim",
    "rolled-back": "gave up its claim",
    "unknown": "failed, with the outcome unknown,",
}
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# Marks that mean something anywhere; those that do at the start of a line or a list item;
# an underscore at a word's edge; and what would turn plain text into a link.
_MARKDOWN = re.compile(
    r"[&<>\\`*\[\]|~${}]"
    r"|^ ?(?:[-+#]|\d+[.)](?= |$))"
    r"|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@(?=[\w.-]+\.\w)",
    re.IGNORECASE,
)


class _Incident(Struct, frozen=True):
    seq: int
    what: str
    cause: str | None
    reason: str
    evidence: list[str]
    when: str
    who: str


def render_page(document: Document, form: str) -> str:
    findings = [each for each in document.findings if each.is_open or each.acknowledged]
    template = _environment(form).get_template(f"report.{form}.jinja")
    return template.render(report=document, incidents=_incidents(document), findings=findings)


def _incidents(document: Document) -> list[_Incident]:
    told: list[tuple[Reset | Failure | Rollback, str]] = []
    for reset in document.resets:
        voided = format_shards(reset.shards) or "nothing"
        told.append((reset, f"{reset.dataset} reset {reset.from_} → {reset.to}, voiding {voided}"))
    for failure in document.failures:
        shards = f" on {_named(failure.shards)}" if failure.shards else ""
        told.append((failure, f"{failure.run} {_OUTCOMES.get(failure.outcome, 'failed')}{shards}"))
    told += [(each, f"{each.run} rolled back to {each.to}") for each in document.rollbacks]
    return [
        _Incident(
            each.seq,
            what,
            None if isinstance(each, Rollback) or each.cause == "unknown" else each.cause,
            each.reason,
            [] if isinstance(each, Rollback) else evidence_lines(each.evidence),
            each.when,
            each.who,
        )
        for each, what in sorted(told, key=lambda pair: pair[0].seq)
    ]


@cache
def _environment(form: str) -> Environment:
    as_text: Callable[[object], object] = _as_html_text if form == "html" else _as_markdown_text
    environment = Environment(
        loader=PackageLoader("eventlog.reports"),
        autoescape=form == "html",
        finalize=as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        count_of=count_of,
        launch_facts=describe_launch,
        named=_named,
        number=lambda number: "unknown" if number is None else f"{number:,}",
        ranges=_ranges,
        shorten=shorten,
        total=lambda lists: sum(map(len, lists.values())),
        utc=lambda time: f"{time:%Y-%m-%d %H:%M} UTC",
    )
    environment.globals.update(drawing=drawing, Tree=tree.Tree)
    return environment


def _ranges(shards: Iterable[int], most: int = _MOST_RANGES) -> str:
    listed, gap, count = format_shards(shards, most).partition(" ")
    return listed.replace(",", ", ") + gap + count


def _named(lists: ShardLists) -> str:
    names = [f"{name}/{format_shards(shards)}" for name, shards in lists.items()]
    more = [f"and {len(names) - _MOST_DATASETS:,} more"] * (len(names) > _MOST_DATASETS)
    return ", ".join(names[:_MOST_DATASETS] + more) or "none"


def _as_html_text(value: object) -> object:
    return value if isinstance(value, Markup) else printable(str(value))


def _as_markdown_text(value: object) -> str:
    text = re.sub("^ +", " ", printable(str(value)))
    return _MARKDOWN.sub(lambda m: _ENTITIES.get(m[0]) or f"{m[0][:-1]}\\{m[0][-1]}", text)
