"""Lets another commit's evals in Python load and run in this process, with that commit's modules and files."""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from types import ModuleType

from evalgate.base.tree import Tree


class OtherCommit:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._modules: dict[str, ModuleType] = {}
        self._search_path: list[str] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        """Modules and the working directory belong to the whole process, so none of our evals may run meanwhile."""
        tree = self._tree
        ours = _modules_under(tree.workspace)
        search_path = list(sys.path)
        for name in ours:
            del sys.modules[name]
        sys.modules.update(self._modules)
        sys.path[:] = self._search_path or [tree.rebased(entry) for entry in search_path]
        try:
            with chdir(tree.rebased(str(Path.cwd()))):
                yield
        finally:
            self._search_path = list(sys.path)
            self._modules = _modules_under(tree.folder) | _modules_under(tree.workspace)
            for name in self._modules:
                del sys.modules[name]
            sys.modules.update(ours)
            sys.path[:] = search_path


def _modules_under(root: Path) -> dict[str, ModuleType]:
    """Without installed packages, and without evalgate and the files of evals, whose names start alike."""
    modules = {}
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if spec is None or name.startswith(("evalgate", "__main__")):
            continue
        place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
        if place.startswith(f"{root}/") and "/site-packages/" not in place and "/lib/python3" not in place:
            modules[name] = module
    return modules
