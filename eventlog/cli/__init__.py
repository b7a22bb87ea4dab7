"""The `evlog` command. It parses and prints; everything else is a public call."""

import os
import sys
from typing import NoReturn

from eventlog.cli.output import report_error
from eventlog.errors import BadInput, EvlogError, StoreError

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main() -> NoReturn:
    """The program."""
    _use_utf8()
    argv = sys.argv[1:]
    status = run(argv)
    if _is_plain_append(argv):
        # The log is closed and the output flushed. Taking Python apart would add a tenth.
        os._exit(status)
    sys.exit(status)


def run(argv: list[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        status = _dispatch(argv)
        sys.stdout.flush()
    except EvlogError as error:
        return report_error(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        hint = "Check the path, its permissions, and that the disk has room."
        return report_error(StoreError(f"{where}{error.strerror or error}", hint))
    except UnicodeEncodeError:
        return report_error(BadInput("a name or path is not valid Unicode text", "Use UTF-8."))
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def _is_plain_append(argv: list[str]) -> bool:
    has_options = any(word.startswith("-") and word != "-" for word in argv)
    return len(argv) > 1 and argv[0] == "append" and not has_options


def _dispatch(argv: list[str]) -> int:
    if _is_plain_append(argv):
        # With no options there is nothing to parse, and loading typer would double the time.
        from eventlog.cli.appending import append_words

        append_words(argv[1:])
        return 0
    from eventlog.cli.app import run_app

    return run_app(argv)


def _use_utf8() -> None:
    """Names, files and output are UTF-8 in any locale."""
    if sys.getfilesystemencoding() == "ascii":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, stream := open(os.devnull, "w"))  # noqa: SIM115
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
