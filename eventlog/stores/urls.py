"""Store URLs, taken apart so that no password stays in them."""

import re
from collections.abc import Collection
from urllib.parse import quote, unquote

from msgspec import Struct

from eventlog.errors import BadInput
from eventlog.host.feedback import notice

# People paste passwords unescaped. So the login ends at the last @ before the path or, where
# what follows a colon cannot be a port, at the last @ of all.
_LOGIN = r"(?s)([^/?]*|[^/:@\[]*:(?![0-9]*[/?,]).*)@"

_passwords: dict[str, str] = {}


class Address(Struct):
    """`scheme://user:password@place?options`. All but `place` are unescaped."""

    scheme: str
    user: str
    password: str
    place: str
    options: dict[str, str]

    @classmethod
    def parse(cls, url: str) -> "Address":
        scheme, _, rest = url.partition("://")
        login = re.match(_LOGIN, rest)
        user, _, password = (login[1] if login else "").partition(":")
        place, options = split_options(rest[login.end() :] if login else rest)
        return cls(scheme.lower(), unquote(user), unquote(password), place, options)

    def __repr__(self) -> str:
        """The URL without its password."""
        user = f"{quote(self.user, safe='')}@" if self.user else ""
        return with_options(f"{self.scheme}://{user}{self.place}", self.options)


def split_options(url: str) -> tuple[str, dict[str, str]]:
    place, _, query = url.partition("?")
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    return place, {unquote(name): unquote(value) for name, _, value in pairs}


def with_options(url: str, options: dict[str, str]) -> str:
    query = "&".join(f"{quote(name)}={quote(value, safe='/:,')}" for name, value in options.items())
    return f"{url}?{query}" if query else url


def check_options(options: dict[str, str], known: Collection[str], example: str) -> None:
    """The unknown option is not repeated, since it may be a token."""
    if not all(name in known and value for name, value in options.items()):
        raise BadInput(
            f"this store's URL takes only {' and '.join(f'{name}=VALUE' for name in known)}",
            f"Write it as {example}.",
        )


def keep_password(url: str, password: str, instead: str) -> None:
    """A new workspace's settings lack the password, so keep it while this process lasts."""
    if password and _passwords.get(url) != password:
        _passwords[url] = password
        notice(f"the password in the URL is not saved. From now on, {instead}")


def kept_password(url: str) -> str:
    return _passwords.get(url, "")
