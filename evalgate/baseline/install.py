"""Gives the tree of `baseline-ref` its packages: by `install`, or by sharing the workspace's if those are the same."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import NEEDS_HOST_ACTION
from evalgate.base.manifest import Flaw
from evalgate.base.tree import OTHER_ENVIRONMENTS, Tree
from evalgate.baseline.packages import has_own_packages, some_of
from evalgate.baseline.workspace import Differences
from evalgate.config.runtime import Runtime

# These make an environment of their own, or need none.
_NEEDS_NO_VENV = re.compile(r"\s*(npm|pnpm|yarn|bun|uv sync)\b[^;|`$\n]*")
_PYTHON_INSTALLER = re.compile(r"\b(pip3?|uv|poetry|pdm|pipenv|venv|virtualenv)\b")
_MAKE_VENV = "python3 -m venv .venv"
# A command that builds an index needs packages, and the job's are the right ones.
_MAKE_VENV_ON_JOBS_PACKAGES = f"""sites=$(python3 -c 'import site; print(*site.getsitepackages(), sep="\\n")') &&
{_MAKE_VENV} && cd .venv/lib/*/site-packages && echo "$sites" > evalgate.pth"""
# They would send packages elsewhere, or change the job's later steps.
_WITHHELD = (*OTHER_ENVIRONMENTS, "PIP_TARGET", "PIP_PREFIX", "PIP_USER", "PIP_PYTHON", "GITHUB_ENV", "GITHUB_PATH")
_OF_A_NEW_VENV = re.compile(
    r"pip\b|setuptools\b|pkg_resources|_distutils_hack|distutils-precedence|__pycache__|evalgate\.pth"
)


def share_packages(tree: Tree, found: Differences) -> None:
    """Links those that the tree lacks, if the files that list them are the same on both sides."""
    for ours, language in found.packages.items():
        theirs = tree.twin(ours)
        if language not in found.dependency_files and theirs.parent.is_dir() and not os.path.lexists(theirs):
            theirs.symlink_to(ours)


def copy_env_files(tree: Tree, found: Differences) -> None:
    """Copies and not links, since `install` may write to them."""
    for ours in found.env_files:
        if tree.twin(ours).parent.is_dir():
            shutil.copy(ours, tree.twin(ours))


def what_it_lacks(tree: Tree, found: Differences) -> Flaw | None:
    """Once it is prepared."""
    names = [name for name in (*tree.left_out, *found.ignored) if _is_lacking(tree, name)]
    if names:
        advice = "Set `install` in the config to a command that builds or fetches them"
        return Flaw(cause=f"it lacks files that the work tree has: {some_of(names)}", advice=advice)
    for language, files in found.dependency_files.items():
        if language != "other" and not has_own_packages(tree, language):
            cause = f"`install` gave it no packages of its own, though {some_of(files)} changed"
            return Flaw(cause=cause, advice="Have `install` install them")
    return None


def _is_lacking(tree: Tree, name: str) -> bool:
    path = tree.folder / name
    if path.is_dir():
        return not any(path.iterdir())
    return name in tree.left_out or not os.path.lexists(path)


async def run_install(command: str, tree: Tree, runtime: Runtime, found: Differences) -> Flaw | None:
    """In the config's folder of the tree. Whatever installer it calls finds only the tree's own environment."""
    runtime.machine.console.say(f"Preparing the baseline at commit {tree.commit[:7]}: {command}")
    venv = runtime.folder / ".venv"
    makes_venv = not (venv.exists() or all(map(_NEEDS_NO_VENV.fullmatch, command.split("&&"))))
    if makes_venv:  # or a bare `pip install` would change the job's packages
        only_builds = not _PYTHON_INSTALLER.search(command) and "python" not in found.dependency_files
        async with aclosing(runtime.children(quiet=True)) as children:
            await children.run(_MAKE_VENV_ON_JOBS_PACKAGES if only_builds else _MAKE_VENV)

    machine = replace(runtime.machine, environ=_variables(command, tree, runtime))
    async with aclosing(replace(runtime, machine=machine, tree=None).children()) as children:
        child = await children.run(f"exec >&2\n{tree.rebased(command)}")
    if makes_venv and _is_unused(venv):  # it would hide the job's packages
        shutil.rmtree(venv, ignore_errors=True)
    if not child.code:
        return None
    advice = "The step's log has its output. Correct `install`, which runs on a fresh copy of the base branch's files"
    if runtime.machine.in_container:
        advice = NEEDS_HOST_ACTION
    return Flaw(cause=f"its `install` {child.ending}", advice=advice)


def _variables(command: str, tree: Tree, runtime: Runtime) -> Mapping[str, str]:
    environ = {name: value for name, value in runtime.machine.environ.items() if name not in _WITHHELD}
    variables = tree.variables_in(runtime.folder, environ)
    del variables["UV_NO_SYNC"]
    variables |= {
        "PIP_REQUIRE_VIRTUALENV": "1",
        "POETRY_VIRTUALENVS_CREATE": "true",
        "POETRY_VIRTUALENVS_IN_PROJECT": "true",
        "PIPENV_VENV_IN_PROJECT": "1",
        "UV_VENV_CLEAR": "1",
        "npm_config_prefix": str(tree.folder.with_name(".npm")),  # for `npm install -g`
    }
    if "--system" in command:  # uv would otherwise pass the environment over
        variables["UV_PYTHON"] = str(runtime.folder / ".venv/bin/python")
    return variables


def _is_unused(venv: Path) -> bool:
    return all(_OF_A_NEW_VENV.match(path.name) for path in venv.glob("lib/*/site-packages/*"))
