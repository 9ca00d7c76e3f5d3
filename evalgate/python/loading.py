"""Imports a file of evals."""

import ast
import inspect
import os
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from evalgate.base.json_values import digest_of
from evalgate.config.settings import Settings
from evalgate.python.declaration import Declared
from evalgate.python.script import failure_in, prints_through


@dataclass(frozen=True)
class Loaded:
    name: str
    line: int
    declared: Declared
    digest: str  # of its code and all that is not another eval, whatever the layout and comments


def load_file(path: Path, root: Path, settings: Settings, *, private: bool) -> list[Loaded]:
    """Raises TryFailed, with the file and line, if it cannot be loaded."""
    # The action's `python -I` ignores PYTHONPATH. These go last, so that nothing there replaces our own modules.
    folders = [str(path.parent), str(root), *filter(None, settings.environ.get("PYTHONPATH", "").split(os.pathsep))]
    sys.path += [folder for folder in map(os.path.abspath, folders) if folder not in sys.path]
    sys.dont_write_bytecode |= settings.in_container  # it would belong to root
    module = ModuleType(f"evalgate_eval_{digest_of(str(path.absolute()))[:12]}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    try:
        tree = ast.parse(path.read_bytes(), module.__file__)
        with prints_through(settings.console, private=private):
            exec(compile(tree, module.__file__, "exec"), vars(module))
        return _evals_in(module, tree)
    except (Exception, SystemExit) as error:
        raise failure_in(path, error, "file cannot be loaded:") from None


def _evals_in(module: ModuleType, tree: ast.Module) -> list[Loaded]:
    declared = {name: value for name, value in vars(module).items() if isinstance(value, Declared)}
    if not declared:
        raise ValueError("it declares no eval. Put `@case` above an `async def`")
    own = [node for node in tree.body if isinstance(node, ast.AsyncFunctionDef) and node.name in declared]
    if twice := [name for name, uses in Counter(node.name for node in own).items() if uses > 1]:
        raise ValueError(f"two evals are named `{twice[0]}`, so the first would never run. Rename one")
    shared = [ast.unparse(node) for node in tree.body if node not in own]
    bodies = {node.name: [ast.unparse(statement) for statement in node.body] for node in own}
    return [
        Loaded(name, inspect.unwrap(each.script).__code__.co_firstlineno, each, digest_of([shared, bodies.get(name)]))
        for name, each in declared.items()
    ]
