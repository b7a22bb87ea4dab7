"""A short history that uses every event type, and names no real machine."""

from datetime import timedelta
from pathlib import Path

import pytest

from eventlog import events
from eventlog.chain.keys import SecretKey
from eventlog.errors import Refused
from eventlog.training import checkpoints, claiming, failing, holders, provenance
from tests.support import ROOT

KEY = SecretKey("frozen", bytes(range(32)))
"""No secret: the tests need it to append to the frozen logs."""


def tell(log, patch):
    """Write the story to a new log, from inside its workspace."""
    patch.setattr(holders, "host_name", lambda: "node-1")
    patch.setattr(provenance, "versions_here", lambda: ("3.11.0", {"torch": "2.0.0"}))
    patch.setattr(checkpoints, "_FILES_BYTES", 50)
    log.import_(ROOT / "docs/examples/history.txt")
    log.import_(ROOT / "docs/examples/training_usage.json")
    _keep_books(log)
    _train_and_roll_back(log)
    _fail_in_each_way(log)
    log.acknowledge(log.audit().findings[0].id, "known")
    log.append(*(events.Custom("x.eval", {"loss": 1 / step}) for step in range(1, 21)))
    log.write(
        lambda t: t.record(
            *(events.LogMoved("s3://b/log", "s3://b/log", there) for there in (False, True))
        )
    )
    log.append(events.Note("ចប់ — the end"), idempotency_key="end")


def _keep_books(log):
    other = SecretKey.generate("other").public
    log.add_key(other)
    log.revoke_key(other, "retired")
    Path("data").mkdir()
    for number in range(6):
        Path(f"data/{number}.tar").write_text(f"clips {number}")
    log.add("clips", "data")
    log.append(
        events.ShardsHeldOut("clips", [5], "validation"),
        events.ShardsUnready("clips", [4], "corrupt", meta={"seen": [1, 2.5, None]}),
        events.ShardsReleased("web", [0], "it was listed by mistake"),
    )


def _train_and_roll_back(log):
    log.start("a", resume="base", seed=7)
    for step in (100, 200, 300, 400, 500):
        log.done(log.claim("a", "clips", passes=2).claim, _weights(step), step=step)
    checkpoints.checkpoint(log, "a", checkpoints.Saved(step=600, found="no weights"))
    log.rollback("a@200", "the loss diverged")


def _fail_in_each_way(log):
    log.plan("b", {"clips": 1})
    held = log.claim("b", "clips", worker="w", lease="1h").claim
    claiming.renew(log, held, timedelta(hours=2))
    log.checkpoint("b", _weights(50), step=50, tokens=4096, position={"row": 7})
    failing.record_failure(log, "b", failing.Failure("killed", "preempted", exit_status=137), held)
    log.fail(log.claim("b", "clips", worker="w").claim, "out of memory")
    with pytest.raises(Refused, match="late finish"):
        log.done(held)
    log.plan("c", like="a", reuse="an ablation")


def _weights(step):
    Path("weights").mkdir(exist_ok=True)
    for name in ("model.bin", "optimizer.bin"):
        Path("weights", name).write_text(f"{name} at {step}")
    return "weights"
