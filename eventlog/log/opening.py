"""Finding a log, and starting one."""

import os

from eventlog.chain.head import Head
from eventlog.chain.keyring import FORMAT
from eventlog.chain.keys import SecretKey
from eventlog.chain.writer import CommitWriter
from eventlog.errors import BadInput
from eventlog.events import LogCreated
from eventlog.host.feedback import notice
from eventlog.host.keystore import KeySource, key_path, new_key, secret_keys
from eventlog.log.core import LogCore
from eventlog.log.follower import Follower
from eventlog.masking import mask
from eventlog.stores import Conflict, Store, is_url, open_store
from eventlog.workspace import FOLDER, Workspace

Target = str | os.PathLike[str]


def optional_path(path: Target | None) -> str | None:
    return None if path is None else os.fspath(path)


def locate(target: Target | None) -> tuple[Store, Workspace | None]:
    """The log at a path or URL; else that of `EVLOG_LOG`; else the current folder's."""
    text = os.fspath(target) if target is not None else os.environ.get("EVLOG_LOG")
    if text and is_url(text):
        return open_store(text), None
    path = os.path.abspath(os.path.expanduser(text or "."))
    if not os.path.exists(path):
        raise BadInput(
            f"there is no log at {mask(path)}", "Check the path, or run `evlog init` there."
        )
    if text and (not os.path.isdir(path) or _holds_commits(path)):
        return open_store(path), None
    workspace = require_workspace(path)
    return workspace.open_store(), workspace


def require_workspace(path: str) -> Workspace:
    workspace = Workspace.containing(path)
    if workspace is None:
        raise BadInput(
            f"{os.path.abspath(path)} is not in an evlog workspace",
            "Run `evlog init` to start a log here, or name one with --log or EVLOG_LOG.",
        )
    return workspace


def _holds_commits(folder: str) -> bool:
    if Workspace(folder).exists() or os.path.basename(folder) == FOLDER:
        return False
    from eventlog.stores.directory import holds_commits

    return holds_commits(folder)


def init_workspace(folder: str, url: str | None, key: KeySource | None) -> Workspace:
    """Make a workspace. Its settings are written last, so an interrupted init can be repeated."""
    workspace = Workspace(folder)
    if workspace.exists():
        workspace.open_store()  # explains a teammate's clone, which lacks the database
        raise BadInput(
            f"{workspace.root} is a workspace already, for log {workspace.settings.log[:12]}",
            "Use it as it is (`evlog status`, or `eventlog.open`), or choose another folder.",
        )
    if url is None:
        signer = _first_key(key) or _made_key()
        workspace.prepare()
        name = workspace.own_store_name()
        identity = start_log(open_store(os.path.join(workspace.folder, name)), signer)
    else:
        store = open_store(url)
        identity, name = start_log(store, key), store.url
        workspace.prepare()
    workspace.point_at(identity, name)
    return workspace


def start_log(store: Store, key: KeySource | None) -> str:
    """Write event 0, unless the store holds a log already. Returns the log's identity."""
    signer, follower = _first_key(key), Follower(store)
    try:
        if signer is None:
            raise BadInput(
                "a shared log needs your key first: a key made on a notebook would die with it",
                "On a machine that lasts, run `evlog key new NAME`. "
                "Elsewhere, set EVLOG_KEY to the text of that key's file.",
            )
        follower.patiently(store.create)
        if head := follower.patiently(lambda: _write_first(follower, signer)):
            follower.memory.remember(head, here_afresh=True)
            return head.identity
        with LogCore(store) as existing:
            identity = existing.newest_head().identity
        notice(f"{store.url} holds a log already, which is used as it is")
        return identity
    finally:
        follower.close()


def _write_first(follower: Follower, key: SecretKey) -> Head | None:
    store = follower.store
    writer = CommitWriter(Head(), key.public)
    writer.add(LogCreated.TYPE, LogCreated(FORMAT, str(key.public), os.urandom(16).hex()))
    commit, stretch = writer.seal(key)
    with store.lock():
        if any(store.read(Head())):
            return None
        follower.memory.forget_here()
        try:
            store.append([commit])
        except Conflict:
            return None
    return stretch.after


def _first_key(key: KeySource | None) -> SecretKey | None:
    return next(iter(secret_keys(key)), None)


def _made_key() -> SecretKey:
    key = new_key()
    notice(f"made the key {key.public.signer}. Keep a copy of {key_path(key)}")
    return key
