"""`baseline-ref`: this run's evals, on the targets as another commit has them."""

import os
import re
import socket
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from evalgate.base.errors import UsageError
from evalgate.base.git import Tree, has_changes, head_commit
from evalgate.base.text import clip
from evalgate.config.settings import Settings
from evalgate.config.yaml_source import Document, read_yaml
from evalgate.net.urls import is_loopback
from evalgate.suite.addresses import server_for, targets_of
from evalgate.suite.config_file import read_config
from evalgate.suite.schema import ServerConfig
from evalgate.suite.types import Suite
from evalgate.targets.target import Target

_INSTALLED = ("node_modules", ".env")  # and any virtual environment
_OTHER_BASELINES = "Use `baseline-url`, `baseline-environment` or a stored baseline"


def with_ref_baseline(suite: Suite, document: Document, settings: Settings, tree: Tree) -> Suite:
    """Raises UsageError where the two sides could not differ, or would share code."""
    if document.imported:
        raise UsageError(f"{suite.path}: is another tool's file, which `baseline-ref` cannot read. {_OTHER_BASELINES}.")
    if not (config := suite.path.resolve()).is_relative_to(tree.workspace):
        raise UsageError(
            f"{suite.path}: is not in the repository, so `baseline-ref` has no version of it. Move it there."
        )
    path = tree.folder / config.relative_to(tree.workspace)
    try:
        targets, server = _read(path, settings)
    except UsageError as error:  # the pull request may be the very one that adds or mends it
        said = clip(error.problems[0].replace(f"{tree.folder}/", ""), 300)
        return replace(suite, notes=(*suite.notes, f"There is no baseline at commit {tree.commit[:7]}: {said}"))
    _link_installed(path.parent, tree)
    theirs = {name: targets[name] for name in suite.targets if name in targets}
    as_written = (
        "${" not in str([document.value.get(key) for key in ("target", "targets")]) and not settings.options.url
    )
    for name, target in theirs.items():
        has_own_code = target.protocol.runs_from_workspace or bool(server and is_loopback(target.config.url))
        if not (has_own_code and target.protocol.calls_agent) and (
            cause := _why_no_baseline(target, suite.targets[name], settings, as_written)
        ):
            raise UsageError(f"{suite.path}: with `baseline-ref`, target `{name}` {cause}. {_OTHER_BASELINES}.")
        _refuse_workspace_files(target.config.command or target.config.system_file or "", tree)
    if server or any(target.config.command for target in theirs.values()):
        _refuse_linked_packages(path.parent, tree)
    if server:
        _refuse_workspace_files(server.command, tree)
        server, theirs = _on_another_port(server, theirs, suite)
        _refuse_shared_ports(theirs, suite)
    marked = {name: replace(target, at_commit=tree.commit) for name, target in theirs.items()}
    if tree.commit == head_commit(tree.workspace) and not has_changes(tree.workspace):
        note = "`baseline-ref` is the very commit under test, so every failure is also the baseline's."
        suite = replace(suite, notes=(*suite.notes, note))
    return replace(suite, baseline_targets=marked, baseline_server=server)


def _read(path: Path, settings: Settings) -> tuple[dict[str, Target], ServerConfig | None]:
    """Only its targets and its server: the evals and the gate are this run's."""
    settings = replace(settings, options=replace(settings.options, agent=None))
    document = read_yaml(path)
    if not isinstance(document.value, dict):
        raise UsageError(f"{path}: holds no target.")
    for key in document.value.keys() - {"target", "targets", "server"}:
        del document.value[key]
    file = read_config(document, settings)
    targets, problems = targets_of(file, settings)
    if problems := [*file.problems, *problems]:
        raise UsageError(*problems)
    return targets, server_for(file, targets, settings)


def _why_no_baseline(theirs: Target, ours: Target, settings: Settings, as_written: bool) -> str | None:
    config, protocol = theirs.config, theirs.protocol
    if not protocol.calls_agent:
        return "calls no agent"
    if protocol.addressed_by == "url" and (settings.discovering or not config.url):
        return "would be this commit's own preview on both sides"
    if config.system or ours.config.system or not theirs.is_same_as(ours):
        return None
    # A URL from a flag or a variable may be this commit's preview, which would excuse all its own failures.
    chooses_model = "system" in protocol.keys and (config.model or config.agent)
    return (
        None if chooses_model and (as_written or not config.url) else "is only a URL, so the two sides could not differ"
    )


def _link_installed(folder: Path, tree: Tree) -> None:
    """Both sides share the installed packages, which are in no commit."""
    for theirs in (each for each in (folder, *folder.parents) if each.is_relative_to(tree.folder)):
        for entry in (tree.workspace / theirs.relative_to(tree.folder)).iterdir():
            link = theirs / entry.name
            if (entry.name in _INSTALLED or os.path.exists(entry / "pyvenv.cfg")) and not os.path.lexists(link):
                link.symlink_to(entry)


def _refuse_workspace_files(command: str, tree: Tree) -> None:
    if found := next(iter(tree.paths_in(command)), None):
        cause = f"the baseline would use {found}, which is this commit's, so both sides would share it"
        raise UsageError(f"{cause}. Write the path relative to the config.")


def _refuse_linked_packages(folder: Path, tree: Tree) -> None:
    """As npm's workspaces make them."""
    for each in (each for each in (folder, *folder.parents) if each.is_relative_to(tree.folder)):
        for link in (*each.glob("node_modules/*"), *each.glob("node_modules/@*/*")):
            if link.is_symlink() and tree.paths_in(str(link.resolve())):
                cause = (
                    f"`{link.relative_to(tree.folder)}` links to this commit's files, so both sides would share them"
                )
                raise UsageError(f"with `baseline-ref`, {cause}. {_OTHER_BASELINES}.")


def _on_another_port(
    server: ServerConfig, targets: dict[str, Target], suite: Suite
) -> tuple[ServerConfig, dict[str, Target]]:
    """Wherever its settings spell the port, they get a free one."""
    port = urlsplit(server.url or "").port or 80
    ours = [suite.config.server and suite.config.server.url, *(each.config.url for each in suite.targets.values())]
    if port not in [urlsplit(url).port for url in ours if url and is_loopback(url)]:
        return server.model_copy(update={"reuse_existing": False}), targets
    spelled = re.compile(rf"(?<![\w.]){port}(?![\w.])")
    if not any(map(spelled.search, (server.command, *server.env.values()))):
        cause = f"both sides' apps would listen on port {port}, which neither `server.command` nor `server.env` names"
        raise UsageError(f"{suite.path}: with `baseline-ref`, {cause}. Pass it there, on the base branch too.")
    for name, target in targets.items():
        if target.protocol.runs_from_workspace and not spelled.search(target.config.command or ""):
            cause = f"target `{name}` cannot be told the port of the base's app, so it would call this commit's"
            raise UsageError(f"{suite.path}: with `baseline-ref`, {cause}. Make the app itself the target.")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        moved = partial(spelled.sub, str(spare.getsockname()[1]))
    env = {name: moved(value) for name, value in server.env.items()}
    changes = {"command": moved(server.command), "url": moved(server.url or ""), "env": env, "reuse_existing": False}
    here = {
        name: each.changed(url=moved(each.config.url or ""), ready_timeout=0.1)
        for name, each in targets.items()
        if is_loopback(each.config.url)
    }
    here |= {
        name: each.changed(command=moved(each.config.command)) for name, each in targets.items() if each.config.command
    }
    return server.model_copy(update=changes), targets | here


def _refuse_shared_ports(targets: dict[str, Target], suite: Suite) -> None:
    ours = {urlsplit(each.config.url).port for each in suite.targets.values() if is_loopback(each.config.url)}
    for name, target in targets.items():
        if is_loopback(target.config.url) and (port := urlsplit(target.config.url).port) in ours:
            cause = f"both sides of target `{name}` would be at port {port}"
            raise UsageError(f"{suite.path}: with `baseline-ref`, {cause}. Make it the port of `server.url`.")
