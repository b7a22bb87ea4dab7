"""Events about the log itself."""

from typing import Literal

from eventlog.events.base import Count, Event


def _signer(key: str) -> str:
    return "+".join(key.split("+")[:2])


class LogCreated(Event, frozen=True):
    """Event 0. Its id is the log's identity, and its key is the first admin."""

    TYPE = "log.created"
    WRITTEN_BY = "evlog init"

    format: Count
    key: str
    nonce: str

    def summary(self) -> str:
        return f"log created by {_signer(self.key)}"


class LogMoved(Event, frozen=True):
    """Closes the store `at` to writes or, with `arrived`, opens it. `to` is the new one's URL."""

    TYPE = "log.moved"
    WRITTEN_BY = "evlog push --switch"

    to: str
    at: str
    arrived: bool = False

    def summary(self) -> str:
        return f"log {'arrived at' if self.arrived else 'left for'} {self.to}"


class KeyAdded(Event, frozen=True):
    """Lets a public key sign from here on. Only an admin may add one."""

    TYPE = "key.added"

    key: str
    role: Literal["admin", "writer"]

    def summary(self) -> str:
        return f"{_signer(self.key)} added as {self.role}"


class KeyRevoked(Event, frozen=True):
    """Stops a key from signing. Its earlier events stay valid."""

    TYPE = "key.revoked"

    key: str
    reason: str

    def summary(self) -> str:
        return f"{_signer(self.key)} revoked: {self.reason}"


class Note(Event, frozen=True):
    """Free text, with no effect on the state."""

    TYPE = "note"

    text: str

    def summary(self) -> str:
        return self.text


class FindingAcknowledged(Event, frozen=True):
    """Accepts an audit finding, by its id, so that it no longer fails the audit."""

    TYPE = "finding.acknowledged"
    WRITTEN_BY = "evlog audit --ack"

    finding: str
    code: str
    reason: str
    audited: Count
    """The log's size when it was audited. What happened after that is not covered."""

    def summary(self) -> str:
        return f"{self.code} finding {self.finding} acknowledged: {self.reason}"
