"""The calls that answer for the past."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from eventlog.log.core import LogCore

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from eventlog.audit.auditing import Audit
    from eventlog.audit.findings import Finding
    from eventlog.audit.tables import Rows
    from eventlog.audit.why import Story
    from eventlog.log.history import Ref
    from eventlog.log.opening import Target
    from eventlog.reports.publishing import Report
    from eventlog.reports.shardlist import ShardList


class Auditing(LogCore):
    def why(self, dataset: str, shard: int | None = None, *, limit: int | None = None) -> Story:
        """A dataset's or a shard's story. `limit` keeps the newest events of its timeline."""
        from eventlog.audit import why

        return why.why(self, dataset, shard, limit)

    def audit(self, *, data: bool = False) -> Audit:
        """What needs attention. `data` hashes every shard file, however large."""
        from eventlog.audit import auditing

        return auditing.audit(self, data)

    def acknowledge(self, finding: str, reason: str, *, data: bool = False) -> Finding:
        """Accept a finding, by its id, with a signed event."""
        from eventlog.audit import auditing

        return auditing.acknowledge(self, finding, reason, data)

    def report(self, checkpoint: str | None = None, *, against: str | None = None) -> Report:
        """What is in a checkpoint's weights or, with none, what the whole log says."""
        from eventlog.reports import publishing

        return publishing.report(self, checkpoint, against)

    def shards(self, checkpoint: str, *, own: bool = False) -> ShardList:
        """The files that weights were trained on, in order. `own` leaves out resumed runs."""
        from eventlog.reports import shardlist

        return shardlist.list_shards(self, checkpoint, own)

    def prove(self, ref: Ref) -> str:
        """A proof that an event is in this log and who signed it, for someone with no log."""
        from eventlog.reports import proving

        return str(proving.prove(self, ref))

    def sql(self, query: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> Rows:
        """Run a read-only query over tables built from the log."""
        from eventlog.audit import tables

        return tables.run_query(self, query, parameters)

    def save_tables(self, path: Target) -> dict[str, int]:
        """Write those tables as a SQLite database. Returns how many rows each has."""
        from eventlog.audit import tables

        return tables.save_tables(self, os.fspath(path))
