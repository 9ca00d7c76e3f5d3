"""`evalgate init`."""

import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evalgate.base.console import Console
from evalgate.base.errors import UsageError, writing
from evalgate.net.urls import checked_url, is_loopback
from evalgate.starter.origin import checked_action, installed_action
from evalgate.targets.protocols.foundry import AgentName
from evalgate.targets.protocols.python import FUNCTION

_STARTER = Path(__file__).parent
_CONFIG, _WORKFLOW = "evalgate.yml", ".github/workflows/evals.yml"
_PLACEHOLDER = re.compile(r"org/evalgate(/host)?@v1")
_TOKENS = re.compile(r"# (total_tokens: \S+).*")
_REPLACE = "Replace `org/evalgate` with the GitHub repository that holds evalgate"


@dataclass(frozen=True)
class Start:
    """One kind of set-up: what stands above the evals, and which workflow fits it."""

    target: str | None = None  # by default, that of the starter's own config
    workflow: str = "workflow.yml"
    next_step: str = "Try it with `evalgate run --url URL`"
    reports_usage: bool = False  # for certain


def start_for(url: str | None, function: str | None, foundry: str | None) -> Start:
    try:
        if url is not None:
            target = f"target:\n  protocol: openai-chat\n  url: {json.dumps(checked_url(url))}\n"
            if is_loopback(url):
                note = "# In the workflow, the app must be running. Say how to start it:\n# server: {command: ...}\n"
                return Start(target + note, "on_runner.yml", "Try it with `evalgate run`, and fill in `server`")
            return Start(target, next_step="Try it with `evalgate run`. To test each preview instead, remove `url`")
        if function is not None:
            if not FUNCTION.fullmatch(function):
                raise ValueError(f"`{function}` names no function. Write it like app/agent.py:answer")
            target = f"target:\n  protocol: python\n  function: {json.dumps(function)}\n"
            return Start(target, "on_runner.yml", "Try it with `evalgate run`, and check how the workflow installs")
        if foundry is not None:
            target = f'target:\n  protocol: foundry\n  agent: "{AgentName.parse(foundry)}"\n'
            return Start(
                target,
                "foundry.yml",
                "Set up Azure as docs/foundry-setup.md says, and try `evalgate run`",
                reports_usage=True,
            )
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    return Start()


def write_starter(folder: Path, start: Start, action: str | None, console: Console) -> None:
    """Writes the files that are missing, and never replaces one."""
    action = installed_action() if action is None else checked_action(action)
    if (folder / _CONFIG).exists() and (folder / _WORKFLOW).exists():
        raise UsageError(f"{_CONFIG} and {_WORKFLOW} already exist. Remove the one that you want anew.")
    usual_target, heading, evals = (_STARTER / _CONFIG).read_text("utf-8").partition("\nevals:\n")
    evals = _TOKENS.sub(r"\1", evals) if start.reports_usage else evals
    workflow = _PLACEHOLDER.sub(partial(_named, action), (_STARTER / start.workflow).read_text("utf-8"))
    for name, text in ((_CONFIG, (start.target or usual_target) + heading + evals), (_WORKFLOW, workflow)):
        path = folder / name
        if path.exists():
            console.say(f"Kept {name}, which already exists.")
            continue
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        console.say(f"Wrote {name}.")
        if _REPLACE in text:
            console.warn(f"{name} cannot run yet. {_REPLACE}, or remove the file and pass `--action OWNER/REPOSITORY`.")
    console.say(f"{start.next_step}. Then make the status `evalgate` required on your base branch.")


def _named(action: str | None, placeholder: re.Match[str]) -> str:
    return action.replace("@", f"{placeholder[1] or ''}@") if action else f"{placeholder[0]} # {_REPLACE}"
