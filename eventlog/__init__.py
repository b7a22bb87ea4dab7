"""evlog: a signed, append-only event log for ML training data."""

from eventlog.api import (
    Log,
    clone,
    diagnose,
    init,
    new_key,
    open,
    public_key,
    restore,
    verify_proof,
    verify_report,
)
from eventlog.errors import (
    BadInput,
    CheckFailed,
    DamagedLog,
    EvlogError,
    NewerLog,
    NoneFreeYet,
    NotEnoughShards,
    Refused,
    StoreError,
    WrongHistory,
)
from eventlog.version import VERSION as __version__

__all__ = [
    "BadInput",
    "CheckFailed",
    "DamagedLog",
    "EvlogError",
    "Log",
    "NewerLog",
    "NoneFreeYet",
    "NotEnoughShards",
    "Refused",
    "StoreError",
    "WrongHistory",
    "__version__",
    "clone",
    "diagnose",
    "init",
    "new_key",
    "open",
    "public_key",
    "restore",
    "verify_proof",
    "verify_report",
]
