"""`evalgate init`: writes a first config, and a workflow that names the action from which evalgate was installed."""

import json
import os
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from evalgate.base.console import Console
from evalgate.base.errors import UsageError, writing
from evalgate.base.frozen import frozen
from evalgate.base.git import GitFailed, git_folder, run_git
from evalgate.net.urls import checked_url, is_loopback
from evalgate.starter.packages import Installer, installers_of
from evalgate.starter.traces import traces_line
from evalgate.targets.protocols.foundry import AgentName
from evalgate.targets.protocols.python import FUNCTION

_STARTER = Path(__file__).parent
_CONFIG = "evalgate.yml"
_WORKFLOW = ".github/workflows/evals.yml"
_PLACEHOLDER = re.compile(r"org/evalgate(/host)?@v1")
_COMMENTED_TOKEN_CHECK = re.compile(r"# (total_tokens: \S+).*")
_INSTALL_HERE = re.compile(r"( *)# Install the agent's packages here.*\n")
_OF_NO_CONSEQUENCE = re.compile(r"(README|CHANGELOG|LICEN[CS]E)(\.(md|rst|txt))?", re.IGNORECASE)
_WATCH = re.compile(r"^  ( *)(?:# )?((?:watch|avg_latency_seconds|total_tokens):)", re.MULTILINE)
_RUN_STEP = re.compile(r"^- run: .*\n", re.MULTILINE)
_PR_NUMBER_INPUT = re.compile(r"^( +)pr-number: \$.*\n", re.MULTILINE)
_NO_PACKAGES = (
    "This folder has no pip, uv, Poetry or npm files, so the workflow installs nothing. If the agent needs packages, "
    "run `init` in their folder instead, or add a step and set `install`."
)
_ON_RUNNER = "on_runner.yml"
_SUITE_GATE = "\ngate:\n  mode: regression # only what got worse than on the base branch blocks\n"
_ON_GITHUB = re.compile(r"(?:\w+://)?(?:[^@/]+@)?github\.com[:/]([\w-]+/[\w.-]+?)(?:\.git)?/?")
_REPLACE = "Replace `org/evalgate` with the GitHub repository that holds evalgate"


@frozen
class Start:
    """One kind of set-up: what stands above the evals, and which workflow fits it."""

    target: str | None = None  # by default, that of the starter's own config
    workflow: str = "workflow.yml"
    next_step: str = "Try it with `evalgate run --url URL`"
    reports_usage: bool = False  # for certain
    is_function: bool = False
    external_suite: str | None = None  # the line of an eval that stands in place of the target and the starter's eval


def start_for(flags: Mapping[str, str | None]) -> Start:
    """At most one of the flags that name a set-up is given."""
    for flag, start in _STARTS.items():
        value = flags[flag]
        if value is None:
            continue
        if not value.strip():
            raise UsageError(f"--{flag} is empty", "See `evalgate init --help`")
        try:
            return start(value)
        except ValueError as error:
            raise UsageError(str(error)) from None
    return Start()


def _start_for_url(url: str) -> Start:
    target = f"target:\n  protocol: openai-chat\n  url: {json.dumps(checked_url(url))}\n"
    if is_loopback(url):
        note = "# In the workflow, the app must be running. Say how to start it:\n# server: {command: ...}\n"
        return Start(target + note, _ON_RUNNER, "Try it with `evalgate run`, and fill in `server`")
    return Start(target, next_step="Try it with `evalgate run`. To test each preview instead, remove `url`")


def _start_for_function(function: str) -> Start:
    if not FUNCTION.fullmatch(function):
        raise UsageError(f"`{function}` names no function", "Write it like app/agent.py:answer")
    target = f"target:\n  protocol: python\n  function: {json.dumps(function)}\n"
    return Start(target, _ON_RUNNER, "Try it with `evalgate run`, and check `install`", is_function=True)


def _start_for_foundry(agent: str) -> Start:
    target = f'target:\n  protocol: foundry\n  agent: "{AgentName.parse(agent)}"\n'
    next_step = "Set up Azure as docs/foundry/foundry-setup.md says, and try `evalgate run`"
    return Start(target, "foundry.yml", next_step, reports_usage=True)


def _start_for_suite(tool: str, setting: str) -> Start:
    next_step = "Try it with `evalgate run`, and check `install`"
    return Start(workflow=_ON_RUNNER, next_step=next_step, external_suite=f"{tool}: {json.dumps(setting)}")


_STARTS: dict[str, Callable[[str], Start]] = {
    "url": _start_for_url,
    "function": _start_for_function,
    "foundry": _start_for_foundry,
    "promptfoo": partial(_start_for_suite, "promptfoo"),
    "pytest": partial(_start_for_suite, "pytest"),
}


def write_starter(folder: Path, start: Start, action: str | None, console: Console) -> None:
    """Writes the files that are missing, and never replaces one."""
    action = _installed_action() if action is None else _checked_action(action)
    root = _repository_root(folder)
    workflow = os.path.relpath(root / _WORKFLOW, folder)  # GitHub reads workflows only there
    if (folder / _CONFIG).exists() and (folder / workflow).exists():
        raise UsageError(f"{_CONFIG} and {workflow} already exist", "Remove the one that you want anew")

    installers = installers_of(folder) if start.workflow == _ON_RUNNER else []
    subfolder = folder.absolute().relative_to(root)
    texts = {
        _CONFIG: _config_text(start, installers, folder, root),
        workflow: _workflow_text(start, installers, action, subfolder),
    }
    for name, text in texts.items():
        path = folder / name
        if path.exists():
            console.say(f"Kept {name}, which already exists.")
            continue
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        console.say(f"Wrote {name}.")
        if name == workflow and action is None:
            console.warn(f"{name} cannot run yet. {_REPLACE}, or remove the file and pass `--action OWNER/REPOSITORY`.")
    if start.workflow == _ON_RUNNER and not installers:
        console.say(_NO_PACKAGES)
    console.say(f"{start.next_step}. Then make the status `evalgate` required on your base branch.")


def _repository_root(folder: Path) -> Path:
    git = git_folder(folder)
    return git.parent if git else folder.absolute()


def _config_text(start: Start, installers: Sequence[Installer], folder: Path, root: Path) -> str:
    common = _install_text(start, installers) + _ignore_paths_text(root)
    if start.external_suite:
        return f"evals:\n  - id: suite\n    {start.external_suite}\n{common}{_SUITE_GATE}"

    default_target, heading, evals = (_STARTER / _CONFIG).read_text("utf-8").partition("\nevals:\n")
    if start.reports_usage:
        evals = _COMMENTED_TOKEN_CHECK.sub(r"\1", evals)
    if start.workflow == _ON_RUNNER:  # `watch` would install and call the base branch for every pull request
        evals = _WATCH.sub(r"  # \1\2", evals)
    target = start.target or default_target
    for installer in installers:
        if start.is_function and installer.interpreter:
            target += f"  interpreter: {installer.interpreter}\n"
    if start.is_function:
        target += traces_line(folder)
    return target + common + heading + evals


def _install_text(start: Start, installers: Sequence[Installer]) -> str:
    if start.workflow != _ON_RUNNER:
        return ""
    about = "\n# Gives the base branch its own packages, and builds what else the agent needs.\n"
    if not installers:
        return f"{about}# install: uv sync\n"
    return f"{about}install: {' && '.join(installer.install for installer in installers)}\n"


def _ignore_paths_text(folder: Path) -> str:
    """Not all Markdown: prompts and corpora are Markdown too."""
    present = sorted(path.name for path in folder.iterdir() if _OF_NO_CONSEQUENCE.fullmatch(path.name))
    paths = []
    for usual in ("README.md", "CHANGELOG.md", "LICENSE"):
        alike = [name for name in present if name[:5].upper() == usual[:5]]
        paths += [f"/{name}" for name in alike or [usual]]
    return f"\n# A pull request that changes only these runs no eval.\nignore_paths: [{', '.join(paths)}]\n"


def _workflow_text(start: Start, installers: Sequence[Installer], action: str | None, subfolder: Path) -> str:
    def fill_in(placeholder: re.Match[str]) -> str:
        if action is None:
            return f"{placeholder[0]} # {_REPLACE}"
        form = placeholder[1] or ""
        return action.replace("@", f"{form}@")

    text = _PLACEHOLDER.sub(fill_in, (_STARTER / start.workflow).read_text("utf-8"))
    steps = ""
    for installer in installers:
        steps += installer.steps
        if not start.is_function:  # a function has its `interpreter`
            steps += installer.path_step
    if subfolder != Path():
        steps = _RUN_STEP.sub(lambda step: f"{step[0]}  working-directory: {json.dumps(subfolder.as_posix())}\n", steps)
        config = json.dumps((subfolder / _CONFIG).as_posix())
        text = _PR_NUMBER_INPUT.sub(lambda line: f"{line[1]}config: {config}\n{line[0]}", text)
    if steps:
        text = _INSTALL_HERE.sub(lambda comment: textwrap.indent(steps, comment[1]), text)
    return text


def _checked_action(text: str) -> str:
    if not re.fullmatch(r"[\w-]+/[\w.-]+(@[\w./-]+)?", text, re.ASCII):
        raise UsageError(f"--action is `{text}`, but must be OWNER/REPOSITORY, with or without @REF")
    if "@" in text:
        return text
    return f"{text}@v1"


def _installed_action() -> str | None:
    """The GitHub repository that evalgate was installed from, at the very ref or commit: it may have no `v1` yet."""
    with suppress(PackageNotFoundError, LookupError, ValueError, OSError, GitFailed):
        source = json.loads(distribution("evalgate-action").read_text("direct_url.json") or "{}")
        if "dir_info" in source:
            folder = url2pathname(urlsplit(source["url"]).path)
            url = _git(folder, "remote", "get-url", "origin")
            ref = _git(folder, "rev-parse", "@{upstream}")
        else:
            url = source["url"]
            ref = source["vcs_info"].get("requested_revision") or source["vcs_info"]["commit_id"]
        if repository := _ON_GITHUB.fullmatch(url):
            return f"{repository[1]}@{ref}"
    return None


def _git(folder: str, *words: str) -> str:
    # Not the repository of a folder further up, which would be the team's own.
    return run_git(Path(folder), "--git-dir", ".git", *words)
