"""The public calls. Each hands over to a feature, which is imported on first use."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from eventlog.api.auditing import Auditing
from eventlog.api.keeping import Keeping
from eventlog.api.training import Training
from eventlog.host import keystore
from eventlog.log import opening
from eventlog.log.opening import optional_path
from eventlog.stores import is_url, open_store

if TYPE_CHECKING:
    from eventlog.chain.keys import PublicKey, SecretKey
    from eventlog.diagnosis import Diagnosis
    from eventlog.host.keystore import KeySource
    from eventlog.log.copying import Copied
    from eventlog.log.opening import Target
    from eventlog.reports.checking import Checked


class Log(Keeping, Training, Auditing):
    """An open log. It is safe in threads and after `fork()`."""


def init(target: Target = ".", url: str | None = None, *, key: KeySource | None = None) -> Log:
    """Make a folder a workspace, with a log inside it or at `url`.

    Given only a URL, start a log there with no workspace. A log that is there already is joined.
    """
    if is_url(os.fspath(target)):
        opening.start_log(open_store(os.fspath(target)), key)
        return open(target, key=key)
    return open(opening.init_workspace(os.fspath(target), url, key).root, key=key)


def open(target: Target | None = None, *, key: KeySource | None = None) -> Log:
    """Open the log at a path or URL; by default `EVLOG_LOG`, or the current folder's."""
    return Log(*opening.locate(target), key)


def clone(
    source: Target, folder: Target, *, url: str | None = None, key: KeySource | None = None
) -> Log:
    """Verify a log, and make `folder` a workspace with its own copy: inside it, or at `url`."""
    from eventlog.log import copying

    with open(source) as original:
        return open(copying.clone(original, os.fspath(folder), url).root, key=key)


def restore(
    source: Target, folder: Target = ".", *, url: str | None = None, accept: bool = False
) -> Copied:
    """Give a workspace a good copy of its log, and keep the damaged store beside it."""
    from eventlog.log import copying, moving

    workspace = opening.require_workspace(os.fspath(folder))
    with open(source) as good:
        copied = copying.restore(workspace, good, url, accept)
    with open(workspace.root) as restored:
        moving.settle_after_restore(restored, accept)
    return copied


def new_key(name: str) -> SecretKey:
    """Make a key, and save it among the user's own."""
    return keystore.new_key(name)


def public_key() -> PublicKey:
    """The public half of `EVLOG_KEY`, or of the user's default key."""
    return keystore.default_key().public


def diagnose(logfile: Target) -> Diagnosis:
    """Why a training job stopped and how far it got, from its output."""
    from eventlog.training import failing

    return failing.diagnose_file(logfile)


def verify_proof(proof: str, *, trust: str | None = None, log: Log | None = None) -> Checked:
    """Check the text that `Log.prove` gave, or raise CheckFailed. `trust` is its signer's key."""
    from eventlog.reports import checking

    return checking.check_proof(proof, trust, log)


def verify_report(
    file: Target, *, trust: str | None = None, model: Target | None = None, log: Log | None = None
) -> Checked:
    """Check a signed report, or a page with one beside it. With `log`, also recompute it."""
    from eventlog.reports import checking

    return checking.check_report(os.fspath(file), trust, optional_path(model), log)
