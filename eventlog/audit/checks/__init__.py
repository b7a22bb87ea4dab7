"""The checks, by what they look at. Each declares itself with `@check` or `@local_check`."""

from eventlog.audit.checks import cursor, files, registry, runs, usage  # noqa: F401
