"""External suites, as far as they are known before their tools have run."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import Problem, UsageError
from evalgate.base.json_values import digest_of
from evalgate.config.columns import Columns
from evalgate.config.files import why_unreadable
from evalgate.config.options import Options
from evalgate.config.runtime import Runtime
from evalgate.config.yaml_source import Document
from evalgate.suite.schema import EvalConfig
from evalgate.suite.types import Case, Eval, ExternalSuite, Suite
from evalgate.targets.target import Target

URL_VARIABLE = "EVALGATE_URL"
_PYTHON = (".py", ".ini", ".toml", ".cfg")
_SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".sh", ".rb", ".go")
_SOURCES = {
    "pytest": _PYTHON,
    "promptfoo": (*_SCRIPTS, ".py", ".yaml", ".yml", ".json"),
    "junit": (*_SCRIPTS, *_PYTHON, ".json", ".java", ".kt", ".cs", ".rs", ".php", ".properties", "Makefile"),
}


def external_suite_of(config: EvalConfig, folder: Path, where: str) -> ExternalSuite | None:
    """`folder` is the config's. The suite's own paths start at its working directory, as its team types them."""
    if not config.working_directory:
        return _suite_in(folder, config, where)
    working = folder / config.working_directory
    if not working.is_dir():
        cause = f"`working_directory` is no folder: {working}"
        raise UsageError(cause, "Write it relative to the config", where=where)
    suite = _suite_in(working, config, where)
    assert suite
    if suite.tool == "promptfoo":  # the paths in its cases' names start at the config's folder, wherever it runs
        suite = replace(suite, arguments=(*suite.arguments, os.path.relpath(folder.resolve(), working.resolve())))
    return replace(suite, folder=config.working_directory)


def runtime_for(external: ExternalSuite, runtime: Runtime) -> Runtime:
    """From the runtime of its config's folder, on either side."""
    if external.folder == ".":
        return runtime
    return replace(runtime, folder=(runtime.folder / external.folder).resolve())


def _suite_in(folder: Path, config: EvalConfig, where: str) -> ExternalSuite | None:
    if config.junit:
        return ExternalSuite("junit", (config.junit.command, config.junit.file))
    if config.promptfoo:
        path = folder / config.promptfoo
        _require_path(path, where)
        return ExternalSuite("promptfoo", (config.promptfoo,), (path,))
    if config.pytest:
        return _pytest_suite(config.pytest, folder, where)
    return None


def _pytest_suite(arguments: str, folder: Path, where: str) -> ExternalSuite:
    if os.path.exists(folder / arguments):  # one path, even if it holds spaces or quotes
        words = [arguments]
    else:
        try:
            words = shlex.split(arguments)
        except ValueError:
            raise UsageError("`pytest` has a quote that is not closed", "Write it as in a shell", where=where) from None
    paths = [folder / word.partition("::")[0] for word in words if not word.startswith("-")]
    if paths and not words[0].startswith("-"):  # a later word may be an option's value
        _require_path(paths[0], where)
    return ExternalSuite("pytest", tuple(words), tuple(path for path in paths if os.path.exists(path)))


def _require_path(path: Path, where: str) -> None:
    if not os.path.exists(path):
        problem = why_unreadable(path, "No such file or directory")
        raise UsageError(problem.cause, problem.advice, where=f"{where}: {path}")


def undiscovered(eval_: Eval, external: ExternalSuite, skip: str | None) -> Eval:
    """The eval with one case, which stands for those that its tool has yet to name."""
    case = Case(eval_.id, digest_of([external.tool, external.arguments])[:16], row=Columns({}))
    return replace(eval_, cases=(case,), external=external, undiscovered=not skip, skip=skip)


def standing_in(targets: Mapping[str, Target], evals: tuple[Eval, ...], document: Document) -> Mapping[str, Target]:
    """A config of external suites alone needs no target. The default one then only carries a URL to them."""
    declared = any(document.value.get(key) is not None for key in ("target", "targets"))
    tools = [eval_.external.tool for eval_ in evals if eval_.external]
    if declared or not tools or len(tools) < len(evals):
        return targets
    tool_names = ", ".join(dict.fromkeys(tools))
    return {name: replace(target, placeholder_for_tools=tool_names) for name, target in targets.items()}


def refuse_unsupported(suite: Suite, options: Options) -> None:
    """Raises UsageError for the settings that cannot work with an external suite."""
    problems = []
    for eval_ in suite.external_suites:
        for setting, reason, advice in _unsupported_settings(eval_, suite, options):
            problems.append(Problem(f"`{setting}` cannot work for eval `{eval_.id}`: {reason}", advice, eval_.where))
    if problems:
        raise UsageError.of(problems)


def _unsupported_settings(eval_: Eval, suite: Suite, options: Options) -> Iterator[tuple[str, str, str]]:
    """Each setting's name, why it cannot work, and what to do."""
    run_apart = "Run it in a step of its own, or leave it out with `tag`"
    other_baseline = "Use `baseline-url` or a stored baseline"
    if options.shard:
        yield "shard", "its cases are known only once its tool has run", run_apart
    if options.regrade:
        yield "regrade", "its tool grades only what it runs", "Leave it out with `--tag` or `--filter`"
    if options.baseline_agent and any(suite.targets[name].protocol.addressed_by == "agent" for name in eval_.targets):
        yield "baseline-agent", "its tool is told only a URL, so both sides would be the same", other_baseline
    for limit in ("max_calls", "max_cost"):
        if getattr(suite.config, limit):
            yield limit, "its tool makes the calls, and evalgate cannot count them in time", run_apart


def reads_url(eval_: Eval) -> bool:
    """Whether any of its files names the variable that holds the target's URL."""
    assert eval_.external
    if URL_VARIABLE in " ".join(eval_.external.arguments):
        return True
    for root in {eval_.file.parent, eval_.file.parent / eval_.external.folder}:
        for path in _source_files(root, _SOURCES[eval_.external.tool]):
            with suppress(OSError):
                if URL_VARIABLE.encode() in path.read_bytes():
                    return True
    return False


def _source_files(root: Path, endings: tuple[str, ...]) -> Iterator[Path]:
    """The files that the team wrote: no installed packages, and no config or results of ours."""
    for folder, subfolders, names in os.walk(root):
        is_environment_or_results = "pyvenv.cfg" in names or "attempts.jsonl" in names
        if is_environment_or_results and folder != str(root):
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "node_modules"]
        for name in names:
            if name.endswith(endings) and not name.startswith("evalgate."):
                yield Path(folder, name)
