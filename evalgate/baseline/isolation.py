"""Keeps the side of `baseline-ref` apart from the one under test.

If both sides share code or a port, a regression appears on both, and the gate passes it.
"""

import os
import re
import shlex
import socket
from collections.abc import Collection, Iterable, Mapping
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from evalgate.base.errors import AttemptFailed, UsageError
from evalgate.base.text import joined
from evalgate.base.tree import Tree
from evalgate.config.runtime import Runtime
from evalgate.net.urls import is_loopback
from evalgate.suite.external import runtime_for
from evalgate.suite.types import ExternalSuite, Suite
from evalgate.targets.config import ServerConfig
from evalgate.targets.function_pool import host_command, next_answer
from evalgate.targets.target import Target

OTHER_BASELINES = "Add `baseline-url` or `baseline-environment`, or use a stored baseline"


def refuse_shared_files(
    targets: Collection[Target],
    suites: Collection[ExternalSuite],
    server: ServerConfig | None,
    folder: Path,
    tree: Tree,
) -> None:
    for suite in suites:
        _refuse_workspace_paths(" ".join(suite.arguments), tree)
        _refuse_linked_packages((folder / suite.folder).resolve(), tree)
    for target in targets:
        _refuse_workspace_paths(target.config.command or target.config.system_file or "", tree)
    if server or any(target.config.command for target in targets):
        _refuse_linked_packages(folder, tree)
    if server:
        _refuse_workspace_paths(server.command, tree)


def _refuse_workspace_paths(command: str, tree: Tree) -> None:
    for path in tree.paths_in(command):
        cause = f"the baseline would use {path}, which is this commit's, so both sides would share it"
        raise UsageError(cause, "Write the path relative to the config")


def _refuse_linked_packages(folder: Path, tree: Tree) -> None:
    """As npm's workspaces make them."""
    for parent in tree.up_to_root(folder):
        for link in (*parent.glob("node_modules/*"), *parent.glob("node_modules/@*/*")):
            if link.is_symlink() and tree.paths_in(str(link.resolve())):
                name = link.relative_to(tree.folder)
                cause = f"with `baseline-ref`, `{name}` links to this commit's files, so both sides would share them"
                raise UsageError(cause, "Set `install`, such as `npm ci`, so that the baseline gets its own")


async def refuse_shared_imports(
    targets: Iterable[Target],
    suites: Iterable[ExternalSuite],
    server: ServerConfig | None,
    tree: Tree,
    runtime: Runtime,
) -> None:
    """What a program will import cannot be seen, but what its Python would give it can."""
    pythons = [_python_of(target.config.command, {}, runtime.folder) for target in targets if target.config.command]
    if server:
        pythons.append(_python_of(server.command, server.env, runtime.folder))
    for suite in suites:
        if suite.tool != "junit" or re.search("python|pytest", suite.arguments[0]):
            working = runtime_for(suite, runtime).folder
            python_path = joined(os.pathsep, runtime.machine.environ.get("PYTHONPATH"), str(working))
            pythons.append(_python_of(suite.arguments[0], {"PYTHONPATH": python_path}, runtime.folder))
    async with aclosing(runtime.children(quiet=True)) as children:
        for python in dict.fromkeys(pythons):
            with suppress(OSError, ValueError, AttemptFailed):
                # Given no function, the host only reports what it could import from the workspace.
                probe = await children.start(host_command(python, runtime.folder, "", str(tree.workspace)))
                await next_answer(probe)


def _python_of(command: str, variables: Mapping[str, str], folder: Path) -> str:
    """The command that starts this program's Python, with its PYTHONPATH."""
    python = _interpreter_of(command, folder)
    python_path = variables.get("PYTHONPATH")
    if assigned := re.findall(r"\bPYTHONPATH=['\"]?([^\s'\";]+)", command):
        python_path = assigned[-1]
    if python_path is None:
        return python
    return f"env {shlex.quote(f'PYTHONPATH={python_path}')} {python}"


def _interpreter_of(command: str, folder: Path) -> str:
    """As far as a shell command shows it: a virtual environment's, a launcher's, or the one on the PATH."""
    for environment in re.findall(r"([^\s'\"=]+)/bin/", command):
        if (folder / environment / "pyvenv.cfg").exists():
            return f"{environment}/bin/python"
    if launcher := re.search(r"\b(?:uv|poetry|pdm|pipenv|hatch) run\b", command):
        return f"{launcher[0]} python"
    return "python3"


def on_own_port(
    server: ServerConfig, targets: dict[str, Target], suite: Suite
) -> tuple[ServerConfig, dict[str, Target]]:
    """The base's app and its targets, moved to a free port if the app under test has theirs."""
    server = server.model_copy(update={"reuse_existing": False})
    target_ports = _loopback_ports(target.config.url for target in suite.targets.values())
    server_ports = _loopback_ports([suite.config.server.url] if suite.config.server else [])
    port = urlsplit(server.url or "").port or 80
    if port in target_ports | server_ports:
        server, targets = _moved_from(port, server, targets, suite.path)
    for name, target in targets.items():
        for shared in _loopback_ports([target.config.url]) & target_ports:
            cause = f"with `baseline-ref`, both sides of target `{name}` would be at port {shared}"
            raise UsageError(cause, "Make it the port of `server.url`", where=suite.path)
    return server, targets


def _loopback_ports(urls: Iterable[str | None]) -> set[int | None]:
    return {urlsplit(url).port for url in urls if url and is_loopback(url)}


def _moved_from(
    port: int, server: ServerConfig, targets: dict[str, Target], config_path: Path
) -> tuple[ServerConfig, dict[str, Target]]:
    """Wherever their settings spell the port, they get a free one."""
    spelled = re.compile(rf"(?<![\w.]){port}(?![\w.])")
    if not any(spelled.search(text) for text in (server.command, *server.env.values())):
        cause = f"both sides' apps would listen on port {port}, which neither `server.command` nor `server.env` names"
        raise UsageError(f"with `baseline-ref`, {cause}", "Pass it there, on the base branch too", where=config_path)
    for name, target in targets.items():
        if target.protocol.runs_from_workspace and not spelled.search(target.config.command or ""):
            cause = f"target `{name}` cannot be told the port of the base's app, so it would call this commit's"
            raise UsageError(f"with `baseline-ref`, {cause}", "Make the app itself the target", where=config_path)

    with socket.create_server(("127.0.0.1", 0)) as spare:
        moved = partial(spelled.sub, str(spare.getsockname()[1]))
    moved_targets = dict(targets)
    for name, target in targets.items():
        if target.config.command:
            moved_targets[name] = target.changed(command=moved(target.config.command))
        elif target.config.url and is_loopback(target.config.url):
            moved_targets[name] = target.changed(url=moved(target.config.url), ready_timeout=0.1)
    variables = {name: moved(value) for name, value in server.env.items()}
    changes = {"command": moved(server.command), "url": moved(server.url or ""), "env": variables}
    return server.model_copy(update=changes), moved_targets
