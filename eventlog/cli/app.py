"""Puts the groups of commands together."""

from typing import Annotated

import typer

from eventlog.cli import auditing, copies, keys, reading, running, training, verifying, writing
from eventlog.cli.options import Chosen, Where
from eventlog.cli.output import say
from eventlog.version import VERSION

app = typer.Typer(
    name="evlog",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Start with `evlog init`. `evlog COMMAND --help` shows an example of each command.",
)
for module in (writing, reading, training, running, auditing, verifying, copies):
    app.add_typer(module.group.typer)
app.add_typer(
    keys.group.typer,
    name="key",
    help="Make keys, and say who may sign.",
    no_args_is_help=True,
    rich_help_panel="Share a log",
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        say(f"evlog {VERSION}")
        raise typer.Exit


@app.callback()
def _main(
    where: Where = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """A signed, append-only event log for ML training data."""
    Chosen.log = where


def run_app(argv: list[str]) -> int:
    try:
        app(argv, prog_name="evlog")
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # which typer would call a failure
            raise stop.__context__ from None
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    return 0
