"""Every error that evlog raises. Each names its cause and, in `hint`, the next step."""


class EvlogError(Exception):
    """The base class. `status` is the exit status of the command that it stops."""

    status = 1

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class CheckFailed(EvlogError):
    """A signature, proof, file or report is not what it should be."""


class DamagedLog(CheckFailed):
    """The stored bytes are not a valid log. `seq` is the first bad event."""

    def __init__(self, message: str, hint: str | None = None, seq: int | None = None) -> None:
        super().__init__(message, hint)
        self.seq = seq


class WrongHistory(CheckFailed):
    """The log is valid in itself, but was cut, forked or swapped for another."""


class NewerLog(EvlogError):
    """The log or its database was written by a newer release."""


class BadInput(EvlogError):
    """An argument, event or file cannot be understood, or is past a limit."""

    status = 2


class Refused(EvlogError):
    """The request is understood, and a rule forbids it."""

    status = 3


class StoreError(EvlogError):
    """The store cannot be reached or written."""

    status = 4


class LogHasMoved(StoreError):
    """The store was closed when the log went to another."""


class NotEnoughShards(EvlogError):
    """Too few shards are left, and waiting will not help."""

    status = 5


class NoneFreeYet(EvlogError):
    """No shard is free now, but some are claimed or not ready."""

    status = 6
