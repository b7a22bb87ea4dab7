"""Options that mean the same in every command, and how a command is declared."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

import eventlog

Command = TypeVar("Command", bound=Callable[..., None])

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Where = Annotated[
    str | None,
    typer.Option("--log", metavar="PATH|URL", help="The log to use. Also EVLOG_LOG."),
]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, in a few words.")]
Evidence = Annotated[
    str | None, typer.Option(metavar="LOGFILE", help="A training log to diagnose and cite.")
]
Preview = Annotated[bool, typer.Option("--preview", help="Show the result, and write nothing.")]
Output = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")
]
RunName = Annotated[str, typer.Option("--run", metavar="RUN", help="The run that trains.")]
Worker = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Naming the same worker again takes its claim over."),
]
Lease = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Let others take the claim over after e.g. 12h."),
]
Passes = Annotated[
    int | None,
    typer.Option(metavar="N", help="The highest pass to start. Default: the current one."),
]
Config = Annotated[str | None, typer.Option(metavar="FILE", help="Record this file's digest.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Record the random seed.")]
Resume = Annotated[
    str | None, typer.Option(metavar="CHECKPOINT", help="The weights that the run starts from.")
]
DatasetName = Annotated[str, typer.Argument(metavar="DATASET", help="The dataset's name.")]
REF_HELP = "A number, 8 or more digits of an id, HEAD, HEAD~3 or a date."
CHECKPOINT_HELP = "RUN, RUN@STEP, RUN@#seq or a digest."


class Group:
    """Commands that share a heading in the help."""

    def __init__(self, heading: str | None) -> None:
        self.typer = typer.Typer()
        self._heading = heading

    def command(self, *examples: str, name: str | None = None) -> Callable[[Command], Command]:
        epilog = "\n\n".join(["Examples:" if examples[1:] else "Example:", *examples])
        return self.typer.command(name, epilog=epilog, rich_help_panel=self._heading)


class Chosen:
    """The `--log` that stood before the command's name."""

    log: str | None = None


def open_log(where: str | None) -> eventlog.Log:
    return eventlog.open(where or Chosen.log)
