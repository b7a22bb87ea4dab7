"""Which repository and branch a git+ or hf:// URL names, and the login for it."""

import os
import re
from urllib.parse import unquote

from msgspec import Struct

from eventlog.errors import BadInput
from eventlog.host import disk
from eventlog.masking import mask
from eventlog.stores.urls import Address, check_options, kept_password, split_options, with_options

_EXAMPLE = "git+https://HOST/OWNER/NAME.git?branch=NAME"
_HUB = "https://huggingface.co"
_BRANCH = r"(?!.*(?:\.\.|\.lock\b|\.$))\w[\w.-]*(?:/\w[\w.-]*)*"


class Remote(Struct, frozen=True):
    url: str
    location: str
    repository: str
    """As git is given it: no secret is in it."""
    branch: str
    login: str = ""
    """`USER:PASSWORD`, if the URL held them."""
    token_variable: str = "EVLOG_GIT_TOKEN"

    def __repr__(self) -> str:
        return self.url

    @property
    def is_local(self) -> bool:
        return self.repository.startswith("/")

    @property
    def site(self) -> str:
        """The only scheme and host to which a password is sent. Empty for SSH and paths."""
        match = re.match(r"(https?://)(?:[^/]*@)?([^/]+)", self.repository)
        return match[1] + match[2] if match else ""

    def credentials(self) -> tuple[str, str] | None:
        """The user and password. None leaves them to git's own credential helpers."""
        if login := self.login or kept_password(self.url):
            user, _, password = login.partition(":")
            return user, password
        if token := os.environ.get(self.token_variable, "").strip():
            return Address.parse(self.repository).user or "evlog", token
        return None


def parse_remote(url: str) -> Remote:
    if url[:5].lower() == "hf://":
        return _on_hub(Address.parse(url))
    target = url.removeprefix("git+")
    if "://" not in target or target.startswith("file://"):
        return _without_login(*split_options(target))
    address = Address.parse(target)
    if address.scheme not in ("https", "http", "ssh", "git") or not re.match(
        r"[\w\[][^/]*/.", address.place
    ):
        raise _not_a_repository()
    branch, login = _branch(address.options), ""
    is_token = mask(f"https://{address.user}@") != f"https://{address.user}@"
    if address.scheme.startswith("http") and (address.password or is_token):
        login, address.user = f"{address.user}:{address.password}", ""
    options, address.options = address.options, {}
    repository = str(address).rstrip("/")
    is_hub = repository.startswith(f"{_HUB}/")
    return Remote(
        with_options(f"git+{repository}", options),
        _location(address.place, branch),
        repository,
        branch,
        login,
        "HF_TOKEN" if is_hub else "EVLOG_GIT_TOKEN",
    )


def _on_hub(address: Address) -> Remote:
    place = address.place.rstrip("/")
    if address.user or not re.fullmatch(
        r"(?:datasets/|spaces/|(?!datasets/))[\w.-]+/[\w.-]+", place
    ):
        raise BadInput(
            "that is not the URL of a Hugging Face repository",
            "Write it as hf://datasets/OWNER/NAME, and put your token in HF_TOKEN.",
        )
    branch = _branch(address.options)
    repository = f"{(os.environ.get('HF_ENDPOINT') or _HUB).rstrip('/')}/{place}"
    location = _location(repository.partition("://")[2], branch)
    url = with_options(f"hf://{place}", address.options)
    return Remote(url, location, repository, branch, token_variable="HF_TOKEN")


def _without_login(target: str, options: dict[str, str]) -> Remote:
    """A path, or SSH's short form USER@HOST:PATH."""
    branch = _branch(options)
    if re.fullmatch(r"(?:\w[\w.-]*@)?\w[\w.-]*:[^:@]+", target) and "://" not in target:
        location = _location(target.rpartition("@")[2].replace(":", "/"), branch)
        return Remote(with_options(f"git+{target}", options), location, target, branch)
    if not re.match(r"file://.|[./~]", target):
        raise _not_a_repository()
    if target.startswith("file://"):
        target = unquote(target.removeprefix("file://"))
    path = os.path.abspath(os.path.expanduser(target))
    host = disk.host_name() if disk.is_local(path) else ""
    url = with_options(f"git+file://{path.replace('%', '%25').replace('?', '%3F')}", options)
    return Remote(url, f"git+{host}:{os.path.realpath(path)}?{branch}", path, branch)


def _branch(options: dict[str, str]) -> str:
    check_options(options, ("branch",), _EXAMPLE)
    branch = options.get("branch", "evlog")
    if not re.fullmatch(_BRANCH, branch):
        raise BadInput(f"{branch!r} cannot be a branch's name", "Use letters, digits and _.-/")
    return branch


def _location(place: str, branch: str) -> str:
    """The same over HTTPS and SSH."""
    return f"git+{place.rstrip('/').removesuffix('.git')}?{branch}"


def _not_a_repository() -> BadInput:
    return BadInput(
        "that is not the URL of a git repository",
        "Write it as git+https://HOST/PATH, git+ssh://USER@HOST/PATH or git+file:///PATH.",
    )
