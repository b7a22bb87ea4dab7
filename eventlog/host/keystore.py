"""The user's secret keys: from `EVLOG_KEY`, or from files that only they can read."""

import os
import re
import sys

from eventlog.chain.keys import SECRET_PREFIX, PublicKey, SecretKey
from eventlog.errors import BadInput
from eventlog.host.disk import read_if_there, replace_file, sync_folder
from eventlog.host.home import data_folder

KeySource = SecretKey | str | os.PathLike[str]
"""A secret key, its text, or the path of a file that holds it."""

_SSH_START = "-----BEGIN OPENSSH PRIVATE KEY-----"
_DEFAULT = "default"


def secret_keys(given: KeySource | None = None) -> list[SecretKey]:
    """The keys that may sign: the one given, else `EVLOG_KEY`, else the user's, default first."""
    if source := given or os.environ.get("EVLOG_KEY"):
        return [source if isinstance(source, SecretKey) else _load(os.fspath(source))]
    folder = _folder()
    if not os.path.isdir(folder):
        return []
    default = os.fsdecode(read_if_there(os.path.join(folder, _DEFAULT)) or b"")
    names = sorted(name for name in os.listdir(folder) if name.endswith(".key"))
    names.sort(key=lambda name: name != default)
    return [_load(os.path.join(folder, name)) for name in names]


def default_key(given: KeySource | None = None) -> SecretKey:
    for key in secret_keys(given):
        return key
    raise BadInput("you have no key yet", "Make one with `evlog key new NAME`.")


def new_key(name: str | None = None) -> SecretKey:
    """Make a key and save it. The user's first key is the default for new logs."""
    key = SecretKey.generate(_user_name() if name is None else name)
    folder = _folder()
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        replace_file(os.path.join(folder, ".gitignore"), b"*\n", durable=False)
        replace_file(key_path(key), f"{key.reveal()}\n".encode(), mode=0o600)
        if not os.path.exists(os.path.join(folder, _DEFAULT)):
            make_default(key)
        sync_folder(folder)
    except OSError as error:
        raise BadInput(
            f"cannot save a key in {folder}: {error.strerror}",
            "Set EVLOG_HOME to a folder that you can write.",
        ) from None
    return key


def make_default(key: SecretKey) -> None:
    replace_file(os.path.join(_folder(), _DEFAULT), os.path.basename(key_path(key)).encode())


def key_path(key: SecretKey) -> str:
    return os.path.join(_folder(), f"{key.public.signer}.key")


def read_public_key(text: str, name: str | None = None) -> PublicKey:
    """A public key from evlog's text, from an OpenSSH line, or from a file that holds either."""
    text = (_read_text(text) if os.path.isfile(text) else text).strip()
    if not text.startswith("ssh-"):
        return PublicKey.parse(text)
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    try:
        key = load_ssh_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise _not_ed25519()
    return PublicKey(_as_name(name or " ".join(text.split()[2:]) or "ssh"), key.public_bytes_raw())


def _folder() -> str:
    return os.path.join(data_folder(), "keys")


def _load(source: str) -> SecretKey:
    text = source.strip().strip("\"'")
    if not text.startswith((SECRET_PREFIX, _SSH_START)):
        path = os.path.expanduser(source)
        if not os.path.exists(path):
            # Not quoted, since it may be a mangled secret.
            raise BadInput(
                "the key given (or EVLOG_KEY) is neither a secret key nor a file's path",
                f"A secret key is one line that starts with {SECRET_PREFIX}",
            )
        text = _read_text(path).strip()
    return _parse_ssh(text) if text.startswith(_SSH_START) else SecretKey.parse(text)


def _read_text(path: str) -> str:
    from json import detect_encoding

    try:
        with open(path, "rb") as file:
            content = file.read(16_384)
    except OSError as error:
        raise BadInput(f"cannot read the key file {path}: {error.strerror}") from None
    return content.decode(detect_encoding(content), errors="replace")


def _parse_ssh(text: str) -> SecretKey:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_ssh_private_key

    try:
        try:
            key = load_ssh_private_key(text.encode(), None)
        except (TypeError, ValueError):  # which one says "locked" depends on the version
            key = load_ssh_private_key(text.encode(), _passphrase())
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise BadInput(
            "the OpenSSH key cannot be opened",
            "Check that it is whole. If it has a passphrase, set EVLOG_KEY_PASSPHRASE.",
        ) from None
    if not isinstance(key, Ed25519PrivateKey):
        raise _not_ed25519()
    return SecretKey(_user_name(), key.private_bytes_raw())


def _passphrase() -> bytes:
    from getpass import getpass

    given = os.environ.get("EVLOG_KEY_PASSPHRASE")
    if given is None and sys.stdin.isatty():
        given = getpass("Passphrase of the key: ")
    return (given or "").encode()


def _not_ed25519() -> BadInput:
    return BadInput("that is not an Ed25519 key", "Make one with `evlog key new NAME`.")


def _user_name() -> str:
    return _as_name(os.environ.get("USER") or os.environ.get("LOGNAME") or "me")


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._@-]", "-", text)[:64]
