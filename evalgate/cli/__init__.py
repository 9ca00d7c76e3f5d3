"""The command line."""

import io
import os
import sys
import traceback
from collections.abc import Sequence

from evalgate.base.console import Console
from evalgate.base.errors import RunError
from evalgate.base.records import EXIT_CODES
from evalgate.base.redaction import Redactor
from evalgate.base.signals import cancelled_by_signals
from evalgate.cli import commands
from evalgate.cli.parser import parse
from evalgate.config.runtime import Machine


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    console = Console(sys.stdout, Redactor())
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with cancelled_by_signals() as cancellation, cancellation.calling(cancellation.interrupt):
            return _carry_out(words, Machine(dict(os.environ), console, cancellation=cancellation))
    except RunError as error:
        for message in error.messages:
            console.error(message)
        return EXIT_CODES[error.verdict]
    except KeyboardInterrupt:
        console.error("cancelled")
    except Exception as error:  # Python's own exit code, 1, would blame the agent
        console.say("".join(traceback.format_tb(error.__traceback__)))
        console.error(f"evalgate itself failed ({type(error).__name__}). Please report it, with the lines above.")
    return EXIT_CODES["inconclusive"]


def _carry_out(words: list[str], machine: Machine) -> int:
    try:
        given = parse(words)
    except SystemExit as stop:
        if stop.code and words[:1] == ["run"]:
            commands.refuse_command_line(words, machine)
        raise
    return int(given.command(given, machine))
