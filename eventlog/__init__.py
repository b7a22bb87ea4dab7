"""evlog: a signed, append-only event log for ML training data."""

__version__ = "0.1.0"
