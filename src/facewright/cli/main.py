"""The `facewright` command."""

import gc
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from facewright import __version__
from facewright.cli import (
    anonymize,
    audit,
    clean,
    export,
    fruits,
    one_shot,
    remote,
    review,
    schedule,
    servers,
    train,
    validate,
    workspace,
)
from facewright.cli.evaluate import ijb, pairs
from facewright.device import DEVICE_VARIABLE, DeviceChoice, check_device
from facewright.errors import StageCrashedError, UserError

# Rich's help pages would take longer to import than all the rest.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
evaluate = typer.Typer(no_args_is_help=True, help="Score a recogniser on a benchmark.")

for command in (
    *(workspace.demo, workspace.init, workspace.run, workspace.status, workspace.ui),
    *(export.export, validate.accept, clean.clean, one_shot.embed, validate.validate),
    *(train.train, train.train_deid, review.compare, review.promote, anonymize.anonymize),
    *(audit.lineage, audit.verify, audit.prune),
    *(remote.push, remote.pull, schedule.schedule, servers.worker, servers.stack, servers.doctor),
):
    app.command()(command)
evaluate.command()(pairs)
evaluate.command()(ijb)
evaluate.command()(fruits.fruits)
app.add_typer(evaluate, name="evaluate")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"facewright {__version__}")
        raise typer.Exit


@app.callback()
def facewright(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
    device: Annotated[
        DeviceChoice | None,
        typer.Option(help="Where to run models and compare faces. cuda never falls back."),
    ] = None,
) -> None:
    """From noisy face photos to a cleaned dataset, a recogniser and a de-identified release.

    \b
    Example:
      facewright init ws --source photos && facewright run -C ws
    """
    if device:
        os.environ[DEVICE_VARIABLE] = device
    check_device()


def main() -> None:
    # With the usual threshold, a quarter of the start-up goes on collections during imports.
    gc.set_threshold(200_000)
    # A scheduler's stop then closes runs, stops nodes and removes half-made files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log = logging.getLogger("facewright")
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    try:
        app()
    except (UserError, StageCrashedError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()  # or the interpreter's exit walks every object once more
