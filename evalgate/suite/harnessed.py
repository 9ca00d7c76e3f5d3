"""Evals that another tool runs, as far as they are known before it has."""

import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.json_values import digest_of
from evalgate.config.columns import Columns
from evalgate.config.files import why_unreadable
from evalgate.config.options import Options
from evalgate.config.yaml_source import Document
from evalgate.suite.schema import EvalConfig
from evalgate.suite.types import Case, Eval, Harness, Suite
from evalgate.targets.target import Target


def harness_of(config: EvalConfig, folder: Path, where: str) -> Harness | None:
    if config.junit:
        return Harness("junit", (config.junit.command, config.junit.file))
    if config.promptfoo:
        return Harness("promptfoo", (config.promptfoo,), (_existing(folder / config.promptfoo, where),))
    if config.pytest is None:
        return None
    try:
        words = [config.pytest] if os.path.exists(folder / config.pytest) else shlex.split(config.pytest)
    except ValueError:
        raise UsageError(f"{where}: `pytest` has a quote that is not closed. Write it as in a shell.") from None
    paths = [folder / word.partition("::")[0] for word in words if not word.startswith("-")]
    if paths and not words[0].startswith("-"):
        _existing(paths[0], where)
    return Harness("pytest", tuple(words), tuple(filter(os.path.exists, paths)))


def _existing(path: Path, where: str) -> Path:
    if not os.path.exists(path):
        raise UsageError(f"{where}: {why_unreadable(path, 'No such file or directory')}")
    return path


def unplanned(eval_: Eval, harness: Harness, skip: str | None) -> Eval:
    case = Case(eval_.id, digest_of([harness.tool, harness.arguments])[:16], row=Columns({}))
    return replace(eval_, cases=(case,), harness=harness, unplanned=not skip, skip=skip)


def standing_in(targets: Mapping[str, Target], evals: tuple[Eval, ...], document: Document) -> Mapping[str, Target]:
    """A config of other tools' suites needs no target. The default one then only carries a URL to them."""
    declared = any(document.value.get(key) is not None for key in ("target", "targets"))
    tools = [eval_.harness.tool for eval_ in evals if eval_.harness]
    if declared or not tools or len(tools) < len(evals):
        return targets
    return {name: replace(target, stands_in_for=", ".join(dict.fromkeys(tools))) for name, target in targets.items()}


def refuse_unsupported(suite: Suite, options: Options) -> None:
    problems = [
        f"{eval_.where}: `{what}` cannot work for eval `{eval_.id}`: {why}."
        for eval_ in suite.harnessed
        for what, why in _unsupported(eval_, suite, options)
    ]
    if problems:
        raise UsageError(*problems)


def _unsupported(eval_: Eval, suite: Suite, options: Options) -> Iterator[tuple[str, str]]:
    apart = "Run it in a step of its own, or leave it out with `tag`"
    other_baseline = "Use `baseline-url` or a stored baseline"
    if options.shard:
        yield "shard", f"its cases are known only once its tool has run. {apart}"
    if options.regrade:
        yield "regrade", "its tool grades only what it runs. Leave it out with `--tag` or `--filter`"
    if options.baseline_ref:
        yield "baseline-ref", f"the other commit's tests would be other cases. {other_baseline}"
    if options.baseline_agent and any(suite.targets[name].protocol.addressed_by == "agent" for name in eval_.targets):
        yield "baseline-agent", f"its tool is told only a URL, so both sides would be the same. {other_baseline}"
    for cap in (cap for cap in ("max_calls", "max_cost") if getattr(suite.config, cap)):
        yield cap, f"its tool makes the calls, and evalgate cannot count them in time. {apart}"
