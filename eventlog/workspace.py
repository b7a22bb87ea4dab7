"""A folder that holds `.evlog/`, and its settings."""

import os

import msgspec
from msgspec import Struct

from eventlog.errors import BadInput, StoreError
from eventlog.host import disk
from eventlog.stores import Store, is_url, open_store

FOLDER = ".evlog"
_SETTINGS = "settings.json"
_IGNORED = b"# Only the settings belong in git.\n*\n!.gitignore\n!settings.json\n"


class FileNames(Struct, frozen=True, forbid_unknown_fields=True):
    """Where the state files go, from the workspace's root."""

    registry: str = "training_usage.json"
    cursor: str = "{dataset}__train_cursor.json"
    ready: str = "{dataset}__ready.json"

    def __post_init__(self) -> None:
        for name in (self.registry, self.cursor, self.ready):
            parts = os.path.normpath(name).split(os.sep)
            if parts[0] in ("", ".", "..", FOLDER) or ".git" in parts or "\0" in name:
                raise ValueError(f"{name!r} is not a file inside the workspace")
        if "{dataset}" not in self.cursor or "{dataset}" not in self.ready:
            raise ValueError("the names of cursor and ready files must hold {dataset}")
        if self.cursor == self.ready:
            raise ValueError("cursor and ready files must have different names")


class Settings(Struct, frozen=True):
    log: str
    """The log's identity."""
    store: str
    """A URL without credentials, or a name inside `.evlog/`."""
    kept_on: str | None = None
    """For a store inside `.evlog/`: the host and folder, so that teammates can find it."""
    files: FileNames = FileNames()


class Workspace:
    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)
        self.folder = os.path.join(self.root, FOLDER)
        self._settings: Settings | None = None

    @classmethod
    def containing(cls, path: str) -> "Workspace | None":
        """The nearest workspace at or above `path`."""
        workspace = cls(path)
        while not workspace.exists():
            parent = os.path.dirname(workspace.root)
            if parent == workspace.root:
                return None
            workspace = cls(parent)
        return workspace

    def exists(self) -> bool:
        return os.path.isfile(os.path.join(self.folder, _SETTINGS))

    @property
    def settings(self) -> Settings:
        if self._settings is None:
            path = os.path.join(self.folder, _SETTINGS)
            try:
                with open(path, encoding="utf-8-sig") as file:
                    self._settings = msgspec.json.decode(file.read(), type=Settings)
            except (OSError, ValueError, msgspec.MsgspecError) as error:
                raise BadInput(
                    f"cannot read {path}: {error}", "Mend it, or restore it from git."
                ) from None
        return self._settings

    def own_store_name(self) -> str:
        """The store that lives in this folder or, if none does yet, the one that suits its disk."""
        for name in ("commits", "log.db"):
            if os.path.exists(os.path.join(self.folder, name)):
                return name
        return "log.db" if disk.is_local(self.root) else "commits"

    def store_path(self) -> str | None:
        """Where the store is, if it is inside `.evlog/`."""
        store = self.settings.store
        return None if is_url(store) else os.path.join(self.folder, store)

    def open_store(self) -> Store:
        path = self.store_path()
        if path is not None and not os.path.exists(path):
            if self.settings.kept_on == f"{disk.host_name()}:{self.root}":
                raise StoreError(
                    f"this workspace's log is missing: there is no {path}",
                    "Put it back, or run `evlog restore SOURCE` with a mirror or an export.",
                )
            raise StoreError(
                f"this workspace's log {self.settings.log[:12]} is not here: "
                f"it lives in {self.settings.kept_on or path}",
                "Get a copy with `evlog clone SOURCE .`, from that folder, a mirror or an export. "
                "For one log that all can write, its owner runs `evlog push URL --switch`.",
            )
        return open_store(path or self.settings.store)

    def prepare(self) -> None:
        try:
            os.makedirs(self.folder, exist_ok=True)
            disk.replace_file(os.path.join(self.folder, ".gitignore"), _IGNORED)
            disk.sync_folder(self.root)
        except OSError as error:
            raise StoreError(
                f"cannot create {self.folder}: {error.strerror}", "Choose a folder you can write."
            ) from None

    def point_at(self, identity: str, store: str) -> None:
        """Write the settings. Until then the folder is not a workspace."""
        old = self.settings if self.exists() else None
        if old is not None and (old.log, old.store) == (identity, store):
            return
        kept_on = None if is_url(store) else f"{disk.host_name()}:{self.root}"
        kept_on = kept_on and kept_on.encode(errors="replace").decode()
        self._settings = Settings(identity, store, kept_on, old.files if old else FileNames())
        text = msgspec.json.format(msgspec.json.encode(self._settings)) + b"\n"
        disk.replace_file(os.path.join(self.folder, _SETTINGS), text)
        disk.sync_folder(self.folder)

    def relative(self, path: str) -> str:
        """A path as events record it: from the root if it is inside, and otherwise absolute."""
        folder, name = os.path.split(os.path.abspath(path))
        inside = os.path.join(os.path.realpath(folder), name)
        root = os.path.join(self.root, "")
        return inside.removeprefix(root) if inside.startswith(root) else os.path.abspath(path)
