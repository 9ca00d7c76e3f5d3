"""Another commit's files in a folder of their own, and the environment of a program that runs there."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from evalgate.base.frozen import frozen

# They would point a package manager at an environment outside the tree.
OTHER_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "UV_SYSTEM_PYTHON", "UV_PYTHON")


@frozen
class Tree:
    folder: Path
    commit: str
    workspace: Path  # the root of the checkout that is under test
    left_out: tuple[str, ...] = ()  # tracked files that the commit has and this folder does not
    lost_submodules: tuple[str, ...] = ()  # those that the two commits have in other versions, where this one is lost

    def twin(self, path: Path) -> Path:
        """Its place here, for a path in the workspace."""
        return self.folder / path.relative_to(self.workspace)

    def up_to_root(self, folder: Path) -> list[Path]:
        return [parent for parent in (folder, *folder.parents) if parent.is_relative_to(self.folder)]

    def is_own(self, path: Path) -> bool:
        """Whether it is here, and not only linked to. An environment's Python is always a link."""
        if path.parent.name == "bin" and path.exists():
            path = path.parent
        return path.exists() and path.resolve().is_relative_to(self.folder)

    def own(self, name: str, folder: Path) -> list[Path]:
        """What it has of this name in or above a folder, the nearest first."""
        return [parent / name for parent in self.up_to_root(folder) if self.is_own(parent / name)]

    def environments(self, folder: Path) -> list[Path]:
        """Its own Python environments for a folder: `.venv` first, then those of other names, then those below."""
        found = self.own(".venv", folder)
        for parent in self.up_to_root(folder):
            found += sorted(marker.parent for marker in parent.glob("*/pyvenv.cfg"))
        found += sorted(marker.parent for marker in folder.glob("*/*/pyvenv.cfg"))
        return [environment for environment in dict.fromkeys(found) if self.is_own(environment)]

    def paths_in(self, text: str) -> dict[str, Path]:
        """The workspace's own files that a text names, each with its twin here. Not those that both sides share."""
        twins = {}
        for path in re.findall(rf"{re.escape(str(self.workspace))}(?![\w.-])[^\s'\";&|:]*", text):
            if self.is_own(self.twin(Path(path))):
                twins[path] = self.twin(Path(path))
        return twins

    def rebased(self, text: str) -> str:
        """With each of the workspace's files replaced by its twin."""
        twins = self.paths_in(text)
        if not twins:
            return text
        longest_first = "|".join(map(re.escape, sorted(twins, key=len, reverse=True)))
        return re.sub(rf"(?:{longest_first})(?![^\s'\";&|:])", lambda path: str(twins[path[0]]), text)

    def variables_in(self, folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
        """For a program that runs in this folder of the tree."""
        variables = {name: self.rebased(value) for name, value in environ.items()}
        if "PYTHONPATH" in environ:  # code that it shares between the sides is refused instead
            variables["PYTHONPATH"] = environ["PYTHONPATH"]
        variables["UV_NO_SYNC"] = "1"  # or uv would point a shared environment at this folder

        programs = self.own("node_modules/.bin", folder)
        if environments := self.environments(folder):
            for name in OTHER_ENVIRONMENTS:
                variables.pop(name, None)
            variables["VIRTUAL_ENV"] = str(environments[0])
            programs.insert(0, environments[0] / "bin")
        variables["PATH"] = os.pathsep.join([*map(str, programs), variables.get("PATH", os.defpath)])
        return variables
