"""One function for each command. Its docstring is the command's help, and it returns the exit code."""

import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from evalgate import pipeline
from evalgate.base.console import Console
from evalgate.base.errors import Inconclusive, RunError, UsageError, writing
from evalgate.base.files import FolderInUse, claimed
from evalgate.base.git import has_changes, head_commit
from evalgate.base.manifest import Origin
from evalgate.base.text import counted
from evalgate.base.tree import Tree
from evalgate.baseline.choice import baselines_for
from evalgate.config.options import FLAGS, Options, parse_options
from evalgate.config.runtime import Machine
from evalgate.report.outputs import write_outputs
from evalgate.report.terminal import print_report
from evalgate.run.load import load_suite
from evalgate.run.settings import Settings
from evalgate.run.storage import merged_store, refused_store, unaffected_store
from evalgate.run.unaffected import is_unaffected_since
from evalgate.store.folder import RESULTS, Store, written_verdict
from evalgate.store.merge import awaits_merge, describe_shard


def run(given: Namespace, machine: Machine) -> int:
    """Run the evals and decide."""
    try:
        options = _options(given, machine.console)
    except UsageError as error:
        refuse_command_line(given.words, machine, error)
        raise
    return _evaluate(replace(options, no_private=given.no_private), machine, given.changed_since)


def validate(given: Namespace, machine: Machine) -> int:
    """Find every mistake in the config and its datasets, with no call to any agent."""
    options = _options(given, machine.console)
    with _baseline_tree(options) as tree:
        suite = load_suite(options, machine, offline=True)
        baselines = baselines_for(suite, options, machine, tree)
    warnings = [*suite.advice, *suite.notes]
    for baseline in baselines:
        warnings += baseline.notes
    for warning in warnings:
        machine.console.warn(warning)
    cases = sum(len(eval_.cases) for eval_ in suite.evals)
    sizes = [counted(len(suite.evals), "eval"), counted(cases, "case"), counted(len(suite.targets), "target")]
    machine.console.say(f"{suite.path} is valid: {', '.join(sizes)}.")
    return 0


def calibrate(given: Namespace, machine: Machine) -> int:
    """Hold the checks against people's labels, or write a sample for them to label."""
    from evalgate.trust import commands

    options = _options(given, machine.console)
    suite = load_suite(options, machine, only_grading=True)
    if given.sample:
        return commands.sample(given.sample, given.size, suite, options.out_path, machine)
    return commands.calibrate(suite, options.out_path, machine)


def audit(given: Namespace, machine: Machine) -> int:
    """Spoil a run's passing conversations, and show which damage each eval misses."""
    from evalgate.trust import commands
    from evalgate.trust.audit import Audit

    options = _options(given, machine.console)
    suite = load_suite(options, machine, only_grading=True)
    return commands.audit(Audit(given.folder, suite, machine, given.seed), options.out_path, machine, judge=given.judge)


def merge(given: Namespace, machine: Machine) -> int:
    """Join the records of shards and decide once."""
    with claimed(given.out):
        try:
            store = merged_store(given.folders, given.out)
        except RunError as error:
            if given.out.resolve() not in map(Path.resolve, given.folders):
                _record_refusal(error, _settings(Options(out=given.out), machine))
            raise
        return _show(store, machine)


def report(given: Namespace, machine: Machine) -> int:
    """Draw every output again from a run's records."""
    store = Store.open(given.folder)
    decided = pipeline.build_report(store)
    then, now = written_verdict(store.folder), decided.decision.verdict
    folder = store.folder
    if then not in (None, now):
        folder = store.folder / "redrawn"
        machine.console.warn(
            f"this run's verdict was `{then}`, and by today's rules it is `{now}`. "
            f"Its outputs are kept as they were, and the new ones are in {folder}."
        )
        with writing(folder):
            folder.mkdir(exist_ok=True)
    write_outputs(decided, folder)
    print_report(decided, machine.console, folder, is_shared=machine.is_ci)
    return 0


def init(given: Namespace, machine: Machine) -> int:
    """Write a config and a workflow to start from."""
    from evalgate.starter.scaffold import start_for, write_starter

    write_starter(Path(), start_for(vars(given)), given.action, machine.console)
    return 0


def demo(given: Namespace, machine: Machine) -> int:
    """Gate a small bundled agent. It needs no key and no network."""
    from evalgate.demo.agent import CONFIG, serving

    agent = "broken demo agent" if given.broken else "demo agent"
    with serving(broken=given.broken) as url:
        machine.console.say(f"Gating the {agent} at {url} with {CONFIG}\n")
        return _evaluate(Options(config=CONFIG, url=(url,), out=given.out), machine)


def _options(given: Namespace, console: Console) -> Options:
    texts = {name: getattr(given, name, None) or [] for name in FLAGS}
    options = parse_options(texts, "--{}")
    for name, values in texts.items():
        if FLAGS[name].shape == "one" and len(set(values)) > 1 and "=" not in values[-1]:
            console.warn(f"--{name} was given several times, and only the last counts.")
    return options


def _settings(options: Options, machine: Machine) -> Settings:
    commit = head_commit(options.config_path.parent) or machine.environ.get("GITHUB_SHA")
    return Settings(options, machine, Origin(commit=commit))


def _evaluate(options: Options, machine: Machine, changed_since: str | None = None) -> int:
    settings = _settings(options, machine)
    with claimed(options.out_path):
        try:
            store = _run(settings, changed_since)
        except RunError as error:
            _record_refusal(error, settings)
            raise
        except BaseException:
            _withdraw_verdict(Inconclusive("the run ended before it could start"), settings)
            raise
        if awaits_merge(store.manifest):
            machine.console.say(describe_shard(store))
            return 0
        return _show(store, machine)


def _run(settings: Settings, changed_since: str | None) -> Store:
    options, machine = settings.options, settings.machine
    if changed_since and is_unaffected_since(changed_since, options, machine):
        return unaffected_store(settings)
    with _baseline_tree(options) as tree:
        suite = load_suite(options, machine)
        may_become_baseline = any(eval_.repeats > 1 for eval_ in suite.evals)
        if may_become_baseline and has_changes(suite.path.parent):
            settings = replace(settings, origin=settings.origin.model_copy(update={"uncommitted": True}))
        return pipeline.run_suite(suite, baselines_for(suite, options, machine, tree), settings)


@contextmanager
def _baseline_tree(options: Options) -> Iterator[Tree | None]:
    if options.baseline_ref is None:
        yield None
        return
    from evalgate.baseline.tree import local_tree

    with tempfile.TemporaryDirectory(prefix="evalgate-", ignore_cleanup_errors=True) as scratch:
        yield local_tree(options.config_path, options.baseline_ref, Path(scratch))


def _show(store: Store, machine: Machine) -> int:
    decided = pipeline.write_report(store)
    print_report(decided, machine.console, store.folder, is_shared=machine.is_ci)
    return decided.exit_code


def refuse_command_line(words: Sequence[str], machine: Machine, error: UsageError | None = None) -> None:
    """A `run` with a bad flag leaves no earlier verdict standing in its output folder."""
    places = ArgumentParser(add_help=False, allow_abbrev=False)
    places.add_argument("--out", type=Path, nargs="?")
    places.add_argument("--regrade", type=Path, nargs="?")
    places.add_argument("--name", nargs="?")
    known, _ = places.parse_known_args(words)
    options = Options(out=known.out, regrade=known.regrade, name=known.name, resume="--resume" in words)
    if options.out_path.is_dir():
        with suppress(FolderInUse), claimed(options.out_path):
            _withdraw_verdict(error or UsageError("the command line has a mistake"), _settings(options, machine))


def _withdraw_verdict(error: RunError, settings: Settings) -> None:
    if (settings.options.out_path / RESULTS).exists():
        _record_refusal(error, settings)


def _record_refusal(error: RunError, settings: Settings) -> None:
    """The error is printed even if nothing can be written."""
    with suppress(RunError):
        pipeline.write_report(refused_store(error, settings))
