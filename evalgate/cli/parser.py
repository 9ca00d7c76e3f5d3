"""The commands and their flags. Those of a run are declared in `config/options.py`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path

from evalgate.cli import commands
from evalgate.config.options import DEFAULT_OUT, FLAGS
from evalgate.config.runtime import Machine
from evalgate.version import __version__

# Those that `calibrate` and `audit` take.
_GRADING_FLAGS = (
    "config", "out", "name", "filter", "tag", "strict", "concurrency", "timeout", "retries", "deadline", "max-cost",
    "foundry-endpoint", "judge-deployment",
)  # fmt: skip


def parse(words: list[str]) -> Namespace:
    """Its `command` is the function to call. Raises SystemExit, as argparse does."""
    parser = ArgumentParser(
        prog="evalgate",
        description="Gate pull requests on AI-agent evals.",
        epilog="Exit codes: 0 passed, 1 failed, 2 invalid, 3 inconclusive.",
    )
    parser.add_argument("--version", action="version", version=f"evalgate {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(function: Callable[[Namespace, Machine], int], flags: Iterable[str] = ()) -> ArgumentParser:
        about = function.__doc__
        command = subparsers.add_parser(function.__name__, help=about, description=about, allow_abbrev=False)
        command.set_defaults(command=function)
        for name in flags:
            _add_flag(command, name)
        return command

    run = add_command(commands.run, FLAGS)
    run.add_argument("--changed-since", metavar="REF", help="Run nothing if only `ignore_paths` changed since REF.")
    run.add_argument("--no-private", action="store_true", help="Keep the conversations, in spite of `report.private`.")
    add_command(commands.validate, FLAGS)

    calibrate = add_command(commands.calibrate, _GRADING_FLAGS)
    calibrate.add_argument("--sample", type=Path, metavar="DIR", help="Write this run's replies out to label.")
    a_count = FLAGS["concurrency"].parse
    calibrate.add_argument("--size", type=a_count, default=100, help="Rows of each sample. Default: 100.")

    audit = add_command(commands.audit, _GRADING_FLAGS)
    audit.add_argument("folder", type=Path, metavar="DIR", help="A run's output folder.")
    audit.add_argument("--judge", action="store_true", help="Call the judge where no other check notices.")
    audit.add_argument("--seed", type=int, default=0, help="Chooses the conversations and their damage.")

    merge = add_command(commands.merge)
    merge.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="A shard's output folder.")
    merge.add_argument("--out", type=Path, default=DEFAULT_OUT, metavar="DIR", help="The output folder.")

    report = add_command(commands.report)
    report.add_argument("folder", type=Path, metavar="DIR", help="A run's output folder.")

    init = add_command(commands.init)
    init.add_argument("--action", metavar="OWNER/REPO[@REF]", help="Default: where this was installed from.")
    agent = init.add_mutually_exclusive_group()
    agent.add_argument("--url", help="The agent is always at this URL. Default: at each pull request's preview.")
    agent.add_argument("--function", metavar="FILE:NAME", help="It is this Python function.")
    agent.add_argument("--foundry", metavar="NAME[:VERSION]", help="It is this Foundry agent.")
    agent.add_argument("--promptfoo", metavar="FILE", help="Gate the suite of this promptfoo config.")
    agent.add_argument("--pytest", metavar="PATH", help="Gate these pytest tests, DeepEval's included.")

    demo = add_command(commands.demo)
    demo.add_argument("--broken", action="store_true", help="Serve a broken agent, to see a red gate.")
    demo.add_argument("--out", type=Path, default=DEFAULT_OUT, metavar="DIR", help="The output folder.")

    return parser.parse_args(words, Namespace(words=words))


def _add_flag(command: ArgumentParser, name: str) -> None:
    """Each gathers texts, as the action's inputs are, so that one function parses both."""
    flag = FLAGS[name]
    if flag.shape == "switch":
        command.add_argument(f"--{name}", dest=name, action="append_const", const="true", help=flag.help)
    else:
        command.add_argument(f"--{name}", dest=name, action="append", metavar=flag.metavar, help=flag.help)
