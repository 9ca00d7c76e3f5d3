"""Brings up the side that `baseline-ref` names, before anything is paid for."""

import re
import shlex
from collections.abc import Mapping
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import Inconclusive, TryFailed
from evalgate.run.context import RunContext
from evalgate.run.server import running
from evalgate.targets.agent import Agent
from evalgate.targets.function_pool import host_command, next_answer


async def start_ref_side(run: RunContext, agents: Mapping[str, Agent], stack: AsyncExitStack) -> None:
    """Raises UsageError if it would run this commit's code. A side that is merely broken excuses nothing."""
    suite, tree = run.suite, run.settings.baseline_tree
    if tree is None or not suite.baseline_targets:
        return
    folder = next(iter(suite.baseline_targets.values())).folder
    programs: list[tuple[str, Mapping[str, str]]] = [
        (target.config.command, {}) for target in suite.baseline_targets.values() if target.config.command
    ]
    programs += [(suite.baseline_server.command, suite.baseline_server.env)] if suite.baseline_server else []
    # What a program will import cannot be seen, but what its Python would give it can.
    async with aclosing(replace(run.runtime, folder=folder).children(quiet=True)) as children:
        for python in dict.fromkeys(_python_of(command, env, folder) for command, env in programs):
            with suppress(OSError, ValueError, TryFailed):
                await next_answer(await children.start(host_command(python, folder, "", str(tree.workspace))))
    for name, target in suite.baseline_targets.items():
        if target.protocol.runs_from_workspace:
            with suppress(Inconclusive):  # noted when it is first called
                await agents[name].wait_until_ready(run.seconds_left, in_container=run.settings.in_container)
    if suite.baseline_server:
        try:
            await stack.enter_async_context(
                running(suite.baseline_server, folder, run.settings, private=run.runtime.private)
            )
        except Inconclusive as error:
            run.note(f"The baseline's app did not start: {error}")


def _python_of(command: str, env: Mapping[str, str], folder: Path) -> str:
    """As far as a shell command shows it: a virtual environment's, a launcher's, or the one on the PATH."""
    named = (each for each in re.findall(r"([^\s'\"=]+)/bin/", command) if (folder / each / "pyvenv.cfg").exists())
    launcher = re.search(r"\b(?:uv|poetry|pdm|pipenv|hatch) run\b", command)
    python = next((f"{each}/bin/python" for each in named), f"{launcher[0]} python" if launcher else "python3")
    paths = re.findall(r"\bPYTHONPATH=['\"]?([^\s'\";]+)", command) or [env[key] for key in env if key == "PYTHONPATH"]
    return f"env {shlex.quote(f'PYTHONPATH={paths[-1]}')} {python}" if paths else python
