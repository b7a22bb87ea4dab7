"""The `evlog` command. It parses and prints; everything else is a public call."""

import os
import sys
from collections.abc import Sequence

from eventlog.cli.output import report_error
from eventlog.errors import BadInput, EvlogError, StoreError

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if argv is None:
        argv = sys.argv[1:]
        _use_utf8()
    try:
        status = _dispatch(list(argv))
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


def _dispatch(argv: list[str]) -> int:
    if argv[1:] and argv[0] == "append" and not any(w[:1] == "-" != w for w in argv):
        # With no options there is nothing to parse, and loading typer would double the time.
        from eventlog.cli.appending import append_words

        append_words(argv[1:])
        return 0
    from eventlog.cli.app import run

    return run(argv)


def _use_utf8() -> None:
    """Names, files and output are UTF-8 in any locale."""
    if sys.getfilesystemencoding() == "ascii":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, stream := open(os.devnull, "w"))  # noqa: SIM115
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
