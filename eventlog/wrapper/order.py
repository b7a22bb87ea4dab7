"""What the user asks of the wrapper, and all that can be refused before a shard is claimed."""

import os
import shlex
import shutil
from collections.abc import Callable, Sequence

from msgspec import Struct

from eventlog.errors import BadInput
from eventlog.training.durations import Duration, parse_duration
from eventlog.wrapper.commands import placeholders_in
from eventlog.wrapper.results import Attempt


class Order(Struct, frozen=True):
    """The options of `evlog run`, under the same names."""

    command: list[str]
    run: str
    dataset: str | None = None
    plan: bool = False
    checkpoint: str | os.PathLike[str] | None = None
    trust_exit_status: bool = False
    all: bool = False
    stall: Duration | None = None
    upload: str | Sequence[str] | None = None
    max_attempts: int | None = None
    worker: str | None = None
    lease: Duration | None = None
    passes: int | None = None
    resume: str | None = None
    config: str | os.PathLike[str] | None = None
    seed: int | None = None
    keep_stdout_clear: bool = False
    """Pass the command's stdout on to stderr."""
    on_attempt: Callable[[Attempt], None] | None = None
    """Called as each claim is settled."""

    def weights_path(self) -> str | None:
        return None if self.checkpoint is None else os.fspath(self.checkpoint)

    def upload_command(self) -> list[str] | None:
        if not isinstance(self.upload, str):
            return None if self.upload is None else list(self.upload)
        try:
            return shlex.split(self.upload)
        except ValueError as error:
            raise BadInput(f"--upload cannot be split into words: {error}", _SHELL_HINT) from None

    def placeholders(self) -> set[str]:
        words = [*self.command, *(self.upload_command() or ()), self.weights_path() or ""]
        return placeholders_in(words)


_SHELL_HINT = "No shell is used. For pipes, && or variables, write: sh -c '...'"
_SHELL_WORDS = {"&&", "||", "|", ">", ">>", "&"}


def check(order: Order) -> None:
    _check_choices(order)
    for duration in (order.stall, order.lease):
        if duration is not None:
            parse_duration(duration)
    for option, number in (("--max-attempts", order.max_attempts), ("--passes", order.passes)):
        if number is not None and number < 1:
            raise BadInput(f"{option} is {number}", "Give 1 or more.")
    _check_placeholders(order)
    _check_program(order.command, "there is no command to run", "Put it last, after `--`.")
    if (upload := order.upload_command()) is not None:
        _check_program(upload, "--upload is empty", "Give a command, or leave the option out.")
        if isinstance(order.upload, str) and (operators := _SHELL_WORDS.intersection(upload)):
            raise BadInput(f"--upload holds the shell's {min(operators)}", _SHELL_HINT)


def _check_choices(order: Order) -> None:
    if order.plan == (order.dataset is not None):
        raise BadInput(
            "give a DATASET or --plan" + (", not both" * order.plan),
            "For example: evlog run web --run v5 --checkpoint ckpt/ -- python train.py {shard}",
        )
    if order.trust_exit_status == (order.checkpoint is not None):
        raise BadInput(
            "give --checkpoint PATH or --trust-exit-status"
            + (", not both" * order.trust_exit_status),
            "--checkpoint names the file or folder that proves that the command trained. "
            "With --trust-exit-status, exit status 0 is enough.",
        )
    if order.weights_path() == "" or "://" in (order.weights_path() or ""):
        raise BadInput(
            "--checkpoint is not a path on this machine",
            "Name the file or folder that the command saves, and copy it away with --upload.",
        )
    given = {"--all": order.all, "--passes": order.passes, "--max-attempts": order.max_attempts}
    for option, value in given.items():
        if value and order.plan:
            raise BadInput(f"{option} does not go with --plan", "One command streams all of it.")


def _check_placeholders(order: Order) -> None:
    used = order.placeholders()
    if order.plan and (single := used & {"shard", "path", "dataset"}):
        raise BadInput(
            f"{{{min(single)}}} stands for one shard, and --plan has many",
            "Use {plan}: the path of a JSON file that lists them.",
        )
    if "checkpoint" in used and order.checkpoint is None:
        raise BadInput("{checkpoint} needs --checkpoint", "Give that option, or write the path.")
    if own := placeholders_in([order.weights_path() or ""]) & {"checkpoint", "plan"}:
        raise BadInput(f"--checkpoint cannot hold {{{min(own)}}}", "It can hold {run} and {shard}.")


def _check_program(command: list[str], if_empty: str, hint: str) -> None:
    if not command:
        raise BadInput(if_empty, hint)
    if any("\0" in word for word in command):
        raise BadInput("the command holds a NUL character", "Remove it.")
    program = command[0]
    if placeholders_in([program]) or shutil.which(program):
        return
    if os.path.isfile(program):
        raise BadInput(
            f"{program} cannot be run as a program",
            "Put its interpreter first, or make it executable and give its path, as in ./train.sh",
        )
    raise BadInput(
        f"there is no program {program!r}",
        _SHELL_HINT if {" ", "="} & {*program} else "Check its name, and your PATH.",
    )
