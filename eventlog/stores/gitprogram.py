"""Runs git so that it never prompts or hangs, and says what its failures mean."""

import os
import re
import signal
import subprocess
from contextlib import suppress

from eventlog.errors import StoreError
from eventlog.masking import MASK, mask
from eventlog.stores.base import Unavailable
from eventlog.stores.gitremote import Remote
from eventlog.text import printable, shorten

_SILENT_SECONDS = 30
_RATE_LIMIT_SECONDS = 5  # git does not pass on Retry-After
# Of the caller's GIT_* variables, only those on how to reach a server are kept.
_DROPPED = r"EVLOG_|GIT_(?!SSH|SSL_|PROXY_|HTTP_|EXEC_PATH|ALLOW_PROTOCOL|CONFIG_(?!PARAMETERS))"
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.logAllRefUpdates=false",
    "credential.interactive=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "push.negotiate=false",
)
_HELPER = (
    '!f() { printf "username=%s\\npassword=%s\\n" "$EVLOG_GIT_USER" "$EVLOG_GIT_PASSWORD"; }; f'
)
_RATE_LIMITED = r"(?i)(?:error:|HTTP) 429|rate.?limit|too many requests"
_NOT_ALLOWED = (
    r"(?i)(?:error:|HTTP) 40[13]|authentication failed|could not read (?:username|password)|"
    r"permission denied|permission to .* denied|access denied|host key verification failed"
)
_NOT_THERE = r"(?i)(?:error:|HTTP) 404|repository .*not found|not appear to be a git repository"
_DECLINED = r"\[remote rejected\] \((?!.*(?:update ref|\block|old value|exists))"  # and no race
_MISCONFIGURED = r"(?i)certificate|dubious ownership|dumb http|not allowed|bad config|unknown opt"
_PROGRESS = r"(?:remote: )?(?:\w+ objects|Resolving deltas|Total \d|Delta compr|To |Done$|hint:)"

Result = subprocess.CompletedProcess[bytes]


class Git:
    """The git program, at work in one local repository for one remote."""

    def __init__(self, folder: str, remote: Remote) -> None:
        self._folder, self._remote = folder, remote

    def run(self, *arguments: str, feed: bytes = b"", online: bool = False) -> Result:
        """An `online` command gets the credentials, and is ended if it falls silent."""
        environment = {
            **{name: value for name, value in os.environ.items() if not re.match(_DROPPED, name)},
            **_NO_PROMPTS,
            "LC_ALL": "C",
            "GIT_DIR": self._folder,
        }
        settings = list(_SETTINGS)
        if online and self._remote.site and (credentials := self._remote.credentials()):
            environment["EVLOG_GIT_USER"], environment["EVLOG_GIT_PASSWORD"] = credentials
            # The user's own helpers are turned off, or they would save the password.
            settings += ["credential.helper=", f"credential.{self._remote.site}.helper={_HELPER}"]
        try:
            process = subprocess.Popen(
                ["git", *(word for setting in settings for word in ("-c", setting)), *arguments],
                stdin=subprocess.PIPE if feed else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
                start_new_session=True,  # so ssh has no terminal on which to ask
            )
        except OSError as error:
            raise StoreError(
                f"{self._remote.url} needs the git program, which cannot be run: {error.strerror}",
                "Install git 2.29 or later, and put it on PATH.",
            ) from None
        with process:
            try:
                out, err = self._watch(process) if online else process.communicate(feed)
            except BaseException:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGTERM)
                raise
        return Result(arguments, process.returncode, out, err)

    def failure(self, result: Result) -> StoreError:
        """Why a fetch or a push failed. What is not known to last may pass."""
        remote, said = self._remote, self.words(result)
        message = f"cannot use {remote.url}: {shorten(said, 600)}"
        said = said.replace(remote.repository, "")  # its name may hold any word
        if re.search(_RATE_LIMITED, said):
            hint = "The server limits the rate of requests: try later."
            return Unavailable(message, hint, _RATE_LIMIT_SECONDS)
        access = (
            f"Set {remote.token_variable} to a token with access to it."
            if remote.site
            else "Check that `git ls-remote` reaches it with no prompt, and that you have access."
        )
        if re.search(_NOT_THERE, said):
            create = "`git init --bare PATH` makes one." if remote.is_local else access
            return StoreError(message, f"The repository must exist first. {create}")
        if re.search(_NOT_ALLOWED, said):
            return StoreError(message, access)
        if re.search(_DECLINED, said):
            hint = f"The repository must accept unsigned pushes to the branch {remote.branch}."
            return StoreError(message, hint)
        if re.search(_MISCONFIGURED, said):
            return StoreError(message, "Check git's version and configuration.")
        return Unavailable(message, "Check the network and the address, and try again.")

    def words(self, result: Result) -> str:
        """What git said, on one line, with no progress reports or credentials."""
        text = (result.stderr + result.stdout[:2000]).decode(errors="replace")
        if credentials := self._remote.credentials():
            text = text.replace(credentials[1] or credentials[0], MASK)
        lines = (" ".join(line.split()) for line in text.splitlines())
        return printable(mask("; ".join(x for x in lines if x and not re.match(_PROGRESS, x))))

    def _watch(self, process: "subprocess.Popen[bytes]") -> tuple[bytes, bytes]:
        heard = None
        while True:
            try:
                return process.communicate(timeout=_SILENT_SECONDS)
            except subprocess.TimeoutExpired as waited:
                if waited.stderr == heard:
                    raise Unavailable(
                        f"{self._remote.url} gave no answer for {_SILENT_SECONDS} seconds",
                        "Check the network and the address, and try again.",
                    ) from None
                heard = waited.stderr
