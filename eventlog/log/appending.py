"""Appending what a user asks for: by the rules, once, and only at the size they expect."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from eventlog.chain.lines import Idempotency, parse_line
from eventlog.chain.merkle import leaf_hash
from eventlog.chain.writer import MAX_COMMIT_EVENTS, too_many_events
from eventlog.errors import BadInput, Refused
from eventlog.events.codec import decode_data, request_digest_input, validate
from eventlog.log.core import LogCore, Receipt
from eventlog.masking import find_secret
from eventlog.state.transaction import Transaction
from eventlog.text import is_printable

MAX_KEY_LENGTH = 1000


def append(
    log: LogCore, events: Sequence[Any], idempotency_key: str | None, expect_size: int | None
) -> Receipt:
    if not events:
        raise BadInput("there are no events to append", "Give at least one.")
    if len(events) > MAX_COMMIT_EVENTS:
        raise too_many_events()
    valid = validate(events)
    idempotency = None
    if idempotency_key is not None:
        request = sha256(request_digest_input(valid)).hexdigest()
        idempotency = Idempotency(_checked_key(idempotency_key), request)

    def work(transaction: Transaction) -> int | None:
        ledger = transaction.ledger
        if idempotency is not None and (earlier := ledger.requests.get(idempotency.key)):
            if earlier[0] != idempotency.request:
                raise Refused(
                    f"the idempotency key {idempotency.key!r} was used for another request, "
                    f"at event {earlier[1]}",
                    "Use a new key for a new request.",
                )
            return earlier[1]
        if expect_size is not None and ledger.size != expect_size:
            raise Refused(
                f"the log holds {ledger.size} events, not the {expect_size} expected",
                "See what is new with `evlog log`, then try again.",
            )
        transaction.add_valid(valid)
        return None

    first, receipt = log.transact(work, idempotency)
    return receipt or _earlier_receipt(log, first or 0)


def _checked_key(key: object) -> str:
    if not (isinstance(key, str) and 0 < len(key) <= MAX_KEY_LENGTH and is_printable(key)):
        raise BadInput(f"an idempotency key is 1 to {MAX_KEY_LENGTH:,} printable characters")
    if kind := find_secret(key):
        raise BadInput(f"the idempotency key looks like {kind}", "It is stored: use no secret.")
    return key


def _earlier_receipt(log: LogCore, seq: int) -> Receipt:
    lines = log.query(
        lambda index: [index.events[s][0] for s in range(seq, index.seal_of(seq).size)]
    )
    records = [parse_line(line, decode_data) for line in lines]
    return Receipt(records, list(map(leaf_hash, lines)), repeated=True)
