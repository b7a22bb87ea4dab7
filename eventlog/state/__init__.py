"""The fold over events, and the rules for writing them. Pure: no clock, disk or network."""

# Importing these registers each event type's effect and rule.
from eventlog.state import artifacts, cursor, datasets, moves, runs, usage  # noqa: F401
