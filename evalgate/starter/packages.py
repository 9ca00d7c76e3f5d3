"""How a project installs its packages, as its files show: for the config's `install`, and for the workflow's steps."""

import re
from pathlib import Path

from evalgate.base.frozen import frozen

_SETUP_NODE = '- uses: actions/setup-node@v7\n  with:\n    node-version: "24"\n'


@frozen
class Installer:
    install: str  # for a fresh copy of the base branch
    steps: str  # of the workflow, for the commit under test
    interpreter: str | None = None  # where the packages are not those of `python3`
    path_step: str = ""  # puts the packages' programs on PATH, where they are not already


def installers_of(folder: Path) -> list[Installer]:
    return [installer for installer in (_for_python(folder), _for_node(folder)) if installer]


def _for_python(folder: Path) -> Installer | None:
    pyproject = folder / "pyproject.toml"
    settings = pyproject.read_text("utf-8", errors="replace") if pyproject.is_file() else ""
    if (folder / "uv.lock").exists() or "[tool.uv" in settings:
        steps = "- run: pip install uv\n- run: uv sync\n"
        return Installer("uv sync", steps, "uv run python", _path_step("$PWD/.venv"))
    if (folder / "poetry.lock").exists() or "[tool.poetry" in settings:
        command = "poetry install" if _is_poetry_package(folder, settings) else "poetry install --no-root"
        steps = f"- run: pipx install poetry\n- run: {command}\n"
        return Installer(command, steps, "poetry run python", _path_step("$(poetry env info --path)"))
    if (folder / "requirements.txt").exists():
        return _with_pip("-r requirements.txt")
    if "[project]" in settings or (folder / "setup.py").exists():
        return _with_pip("-e .")
    return None


def _path_step(environment: str) -> str:
    return f'- run: echo "{environment}/bin" >> "$GITHUB_PATH"\n'


def _is_poetry_package(folder: Path, settings: str) -> bool:
    """Poetry fails on a project that it takes for a package, and whose code it cannot find."""
    says_what_it_is = re.search(r"^(packages|package-mode)\s*=", settings, re.MULTILINE)
    return bool(says_what_it_is) or any(folder.glob("src/*/__init__.py"))


def _with_pip(what: str) -> Installer:
    return Installer(f"python3 -m venv .venv && .venv/bin/pip install {what}", f"- run: pip install {what}\n")


def _for_node(folder: Path) -> Installer | None:
    if not (folder / "package.json").exists():
        return None
    command = "npm install"
    if (folder / "package-lock.json").exists():
        command = "npm ci"
    elif (folder / "pnpm-lock.yaml").exists():
        command = "npx --yes pnpm install --frozen-lockfile"
    elif (folder / "yarn.lock").exists():
        command = "yarn install --frozen-lockfile"
    return Installer(command, f"{_SETUP_NODE}- run: {command}\n")
