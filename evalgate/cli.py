"""The command line."""

import argparse
import io
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from evalgate import pipeline
from evalgate.base.console import Console
from evalgate.base.errors import Inconclusive, RunError, UsageError
from evalgate.base.files import FolderInUse, claimed
from evalgate.base.git import head_commit
from evalgate.base.records import EXIT_CODES, Origin
from evalgate.base.redaction import Redactor
from evalgate.base.signals import cancelled_by_signals
from evalgate.base.text import counted
from evalgate.config.options import DEFAULT_OUT, FLAGS, Options, parse_options
from evalgate.config.settings import Settings
from evalgate.report.terminal import print_report
from evalgate.store.folder import Store
from evalgate.suite.trees import local_tree
from evalgate.version import __version__

_GRADERS = ("calibrate", "audit")  # the commands that grade with no agent, and the flags that they take
_OF_GRADERS = {"config", "out", "name", "filter", "tag", "strict", "concurrency", "timeout", "retries", "deadline"}
_OF_GRADERS |= {"max-cost", "foundry-endpoint", "judge-deployment"}
_a_count = FLAGS["concurrency"].parse


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    console = Console(sys.stdout, Redactor())
    try:
        with cancelled_by_signals() as cancellation, cancellation.calling(cancellation.interrupt):
            settings = Settings(Options(), dict(os.environ), console, cancellation=cancellation)
            given = _parsed(list(sys.argv[1:] if arguments is None else arguments), settings)
            return int(given.command(given, settings))
    except RunError as error:
        for problem in error.problems:
            console.error(problem)
        return EXIT_CODES[error.verdict]
    except KeyboardInterrupt:
        console.error("cancelled")
    except Exception as error:  # Python's own exit code, 1, would blame the agent
        console.say("".join(traceback.format_tb(error.__traceback__)))
        console.error(f"evalgate itself failed ({type(error).__name__}). Please report it, with the lines above.")
    return EXIT_CODES["inconclusive"]


def _parsed(words: list[str], settings: Settings) -> argparse.Namespace:
    try:
        return _parser().parse_args(words, argparse.Namespace(words=words))
    except SystemExit as stop:
        if stop.code and words[:1] == ["run"]:
            _withdraw(UsageError("the command line has a mistake"), words, settings)
        raise


def _withdraw(refusal: UsageError, words: Sequence[str], settings: Settings) -> None:
    """A `run` with a bad flag leaves no earlier verdict standing in its output folder."""
    places = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag, kind in (("--out", Path), ("--regrade", Path), ("--name", str)):
        places.add_argument(flag, type=kind, nargs="?")
    options = Options(**vars(places.parse_known_args(words)[0]), resume="--resume" in words)
    if options.out_path.is_dir():
        with suppress(FolderInUse), claimed(options.out_path):
            pipeline.withdraw_verdict(refusal, _with(options, settings))


def _parser() -> argparse.ArgumentParser:
    about, codes = "Gate pull requests on AI-agent evals.", "Exit codes: 0 passed, 1 failed, 2 invalid, 3 inconclusive."
    parser = argparse.ArgumentParser(prog="evalgate", description=about, epilog=codes)
    parser.add_argument("--version", action="version", version=f"evalgate {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    by_name = {}
    for command in (_run, _validate, _calibrate, _audit, _merge, _report, _init, _demo):
        name = command.__name__.lstrip("_")
        by_name[name] = commands.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        by_name[name].set_defaults(command=command)
    for name, flag in FLAGS.items():
        for each in (by_name[command] for command in ("run", "validate", *(_GRADERS if name in _OF_GRADERS else ()))):
            if flag.shape == "switch":
                each.add_argument(f"--{name}", dest=name, action="append_const", const="true", help=flag.help)
            else:
                each.add_argument(f"--{name}", dest=name, action="append", metavar=flag.metavar, help=flag.help)
    by_name["calibrate"].add_argument(
        "--sample", type=Path, metavar="DIR", help="Write this run's replies out to label."
    )
    by_name["calibrate"].add_argument("--size", type=_a_count, default=100, help="Rows of each sample. Default: 100.")
    by_name["audit"].add_argument("folder", type=Path, metavar="DIR", help="A run's output folder.")
    by_name["audit"].add_argument("--judge", action="store_true", help="Call the judge where no other check notices.")
    by_name["audit"].add_argument("--seed", type=int, default=0, help="Chooses the conversations and their damage.")
    by_name["merge"].add_argument("folders", nargs="+", type=Path, metavar="DIR", help="A leg's output folder.")
    by_name["report"].add_argument("folder", type=Path, metavar="DIR", help="A run's output folder.")
    by_name["init"].add_argument("--action", metavar="OWNER/REPO[@REF]", help="Default: where this was installed from.")
    kinds = by_name["init"].add_mutually_exclusive_group()
    kinds.add_argument("--url", help="The agent is always at this URL. Default: at each pull request's preview.")
    kinds.add_argument("--function", metavar="FILE:NAME", help="It is this Python function.")
    kinds.add_argument("--foundry", metavar="NAME[:VERSION]", help="It is this Foundry agent.")
    by_name["demo"].add_argument("--broken", action="store_true", help="Serve a broken agent, to see a red gate.")
    for name in ("merge", "demo"):
        by_name[name].add_argument("--out", type=Path, default=DEFAULT_OUT, metavar="DIR", help="The output folder.")
    return parser


def _with(options: Options, settings: Settings) -> Settings:
    commit = head_commit(options.config_path.parent) or settings.environ.get("GITHUB_SHA")
    return replace(settings, options=options, origin=Origin(commit=commit))


def _options(given: argparse.Namespace, settings: Settings) -> Options:
    texts = {name: getattr(given, name, None) or [] for name in FLAGS}
    options = parse_options(texts, "--{}")
    for name in (name for name, flag in FLAGS.items() if flag.shape == "one" and len(set(texts[name])) > 1):
        if "=" not in texts[name][-1]:
            settings.console.warn(f"--{name} was given several times, and only the last counts.")
    return options


def _run(given: argparse.Namespace, settings: Settings) -> int:
    """Run the evals and decide."""
    try:
        options = _options(given, settings)
    except UsageError as refusal:
        _withdraw(refusal, given.words, settings)
        raise
    return _evaluate(_with(options, settings))


def _evaluate(settings: Settings) -> int:
    with claimed(settings.options.out_path):
        try:
            with _with_tree(pipeline.with_last_failures(settings)) as settings:
                store = pipeline.run_suite(pipeline.load(settings), settings)
        except RunError as error:
            pipeline.record_refusal(error, settings)
            raise
        except BaseException:
            pipeline.withdraw_verdict(Inconclusive("the run ended before it could start"), settings)
            raise
        if pipeline.is_finished_leg(store):
            settings.console.say(pipeline.describe_leg(store))
            return 0
        return _show(store, settings.console)


@contextmanager
def _with_tree(settings: Settings) -> Iterator[Settings]:
    if (ref := settings.options.baseline_ref) is None:
        yield settings
        return
    with tempfile.TemporaryDirectory(prefix="evalgate-", ignore_cleanup_errors=True) as scratch:
        yield replace(settings, baseline_tree=local_tree(settings.options, ref, Path(scratch)))


def _show(store: Store, console: Console) -> int:
    report = pipeline.draw(store)
    print_report(report, console, store.folder)
    return pipeline.exit_code(report)


def _validate(given: argparse.Namespace, settings: Settings) -> int:
    """Find every mistake in the config and its datasets, with no call to any agent."""
    with _with_tree(pipeline.with_last_failures(_with(_options(given, settings), settings))) as settings:
        suite = pipeline.load(settings, offline=True)
    for warning in (*suite.advice, *suite.notes):
        settings.console.warn(warning)
    cases = sum(len(eval_.cases) for eval_ in suite.evals)
    sizes = [counted(len(suite.evals), "eval"), counted(cases, "case"), counted(len(suite.targets), "target")]
    settings.console.say(f"{suite.path} is valid: {', '.join(sizes)}.")
    return 0


def _calibrate(given: argparse.Namespace, settings: Settings) -> int:
    """Hold the checks against people's labels, or write a sample for them to label."""
    from evalgate.trust import commands

    settings = replace(_with(_options(given, settings), settings), only_grading=True)
    suite = pipeline.load(settings)
    if given.sample:
        return commands.sample(given.sample, given.size, suite, settings)
    return commands.calibrate(suite, settings, partial(pipeline.grade_given, settings=settings))


def _audit(given: argparse.Namespace, settings: Settings) -> int:
    """Spoil a run's passing conversations, and show which damage each eval misses."""
    from evalgate.trust import audit, commands

    settings = replace(_with(_options(given, settings), settings), only_grading=True)
    grade = partial(pipeline.grade_given, settings=settings)
    return commands.audit(
        audit.Audit(given.folder, pipeline.load(settings), grade, given.seed), settings, judge=given.judge
    )


def _merge(given: argparse.Namespace, settings: Settings) -> int:
    """Join the records of shards and decide once."""
    with claimed(given.out):
        try:
            store = pipeline.merge(given.folders, given.out)
        except RunError as error:
            if given.out.resolve() not in map(Path.resolve, given.folders):
                pipeline.record_refusal(error, _with(Options(out=given.out), settings))
            raise
        return _show(store, settings.console)


def _report(given: argparse.Namespace, settings: Settings) -> int:
    """Draw every output again from a run's records."""
    _show(Store.open(given.folder), settings.console)
    return 0


def _init(given: argparse.Namespace, settings: Settings) -> int:
    """Write a config and a workflow to start from."""
    from evalgate.starter.scaffold import start_for, write_starter

    write_starter(Path(), start_for(given.url, given.function, given.foundry), given.action, settings.console)
    return 0


def _demo(given: argparse.Namespace, settings: Settings) -> int:
    """Gate a small bundled agent. It needs no key and no network."""
    from evalgate.demo.agent import CONFIG, serving

    with serving(broken=given.broken) as url:
        settings.console.say(f"Gating the {'broken ' if given.broken else ''}demo agent at {url} with {CONFIG}\n")
        return _evaluate(_with(Options(config=CONFIG, url=(url,), out=given.out), settings))
