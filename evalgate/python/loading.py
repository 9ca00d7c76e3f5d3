"""Imports a file of the team's."""

import ast
import inspect
import os
import site
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from evalgate.base.cancellation import Cancelled
from evalgate.base.errors import NEEDS_HOST_ACTION
from evalgate.base.frozen import frozen
from evalgate.base.json_values import digest_of
from evalgate.config.runtime import Machine
from evalgate.python.attached import PlainPaths, plain_paths
from evalgate.python.declaration import DECLARED, Declared
from evalgate.python.output import prints_through
from evalgate.python.script import PythonScript, failure_in
from evalgate.suite.schema import EvalSettings


@frozen
class Loaded:
    name: str
    settings: EvalSettings
    script: PythonScript
    digest: str  # of its code and all that is not another eval, whatever the layout and comments
    imports_digest: str
    attached: PlainPaths


@frozen
class Imported:
    module: ModuleType
    tree: ast.Module
    imports_digest: str
    moved_to: Path | None  # if it changed the working directory as it loaded


def load_file(path: Path, root: Path, machine: Machine, *, private: bool) -> list[Loaded]:
    """The evals in a file. Raises AttemptFailed, with the file and line, if it cannot be loaded."""
    all_declared: list[Declared] = []
    token = DECLARED.set(all_declared)
    try:
        with reporting_load_errors(path, machine):
            file = import_file(path, root, machine, private=private)
            by_name = {name: value for name, value in vars(file.module).items() if isinstance(value, Declared)}
            definitions = [
                node for node in file.tree.body if isinstance(node, ast.AsyncFunctionDef) and node.name in by_name
            ]
            _refuse_lost_evals(all_declared, by_name, definitions)
            shared_code = [ast.unparse(node) for node in file.tree.body if node not in definitions]
            bodies = {node.name: _statements(node) for node in definitions}
    finally:
        DECLARED.reset(token)

    evals = []
    for name, declared in by_name.items():
        line = inspect.unwrap(declared.function).__code__.co_firstlineno
        script = PythonScript(declared.function, path, line, str(path.absolute()), file.moved_to)
        digest = digest_of([shared_code, bodies.get(name)])
        attached = plain_paths(_definition_of(declared, file.tree))
        evals.append(Loaded(name, declared.settings, script, digest, file.imports_digest, attached))
    return evals


def _definition_of(declared: Declared, tree: ast.Module) -> ast.AsyncFunctionDef | None:
    """None for an eval that the file imports."""
    name = inspect.unwrap(declared.function).__name__
    for node in ast.walk(tree):
        if isinstance(node, ast.AsyncFunctionDef) and node.name == name:
            return node
    return None


def _statements(function: ast.AsyncFunctionDef) -> list[str]:
    return [ast.unparse(statement) for statement in function.body]


def _refuse_lost_evals(
    all_declared: Sequence[Declared], by_name: Mapping[str, Declared], definitions: Sequence[ast.AsyncFunctionDef]
) -> None:
    """Raises ValueError if an eval that the file declared would never run, or if it declared none."""
    for name, uses in Counter(node.name for node in definitions).items():
        if uses > 1:
            raise ValueError(f"two evals are named `{name}`, so the first would never run. Rename one")
    for declared in all_declared:
        function = inspect.unwrap(declared.function)
        # One that an imported module keeps is that module's own affair.
        if not any(value is declared for value in (*by_name.values(), *function.__globals__.values())):
            cause = f"the eval `{function.__qualname__}` has no name of its own in the file, so it would never run"
            raise ValueError(f"{cause}. Move it out of its loop, class or function; for many alike, use `dataset`")
    if not by_name:
        raise ValueError("it declares no eval. Put `@case` above an `async def`")


@contextmanager
def reporting_load_errors(path: Path, machine: Machine) -> Iterator[None]:
    """Turns whatever goes wrong into AttemptFailed."""
    try:
        yield
    except Cancelled:
        raise
    except BaseException as error:  # `pytest.importorskip` and `sys.exit` raise no Exception
        failure = failure_in(path, str(path.absolute()), error, "file cannot be loaded:")
        if machine.in_container and isinstance(error, ModuleNotFoundError):
            failure.fault = failure.fault.model_copy(update={"message": f"{failure}. {NEEDS_HOST_ACTION}"})
        raise failure from None


def import_file(path: Path, root: Path, machine: Machine, *, private: bool) -> Imported:
    _extend_sys_path([path.parent, root], machine.environ)
    if machine.in_container:
        sys.dont_write_bytecode = True  # it would belong to root
    filename = str(path.absolute())
    module = ModuleType(f"evalgate_eval_{digest_of(filename)[:12]}")
    module.__file__ = filename
    sys.modules[module.__name__] = module
    tree = ast.parse(path.read_bytes(), filename)
    team_modules = _team_modules(tree, [path.parent, root], set())
    imports_digest = digest_of([ast.unparse(team_module) for team_module in team_modules])
    home = Path.cwd()
    with prints_through(machine.console, private=private), chdir(home):
        exec(compile(tree, filename, "exec"), vars(module))
        moved_to = None if Path.cwd() == home else Path.cwd()
    return Imported(module, tree, imports_digest, moved_to)


def _extend_sys_path(folders: Sequence[Path], environ: Mapping[str, str]) -> None:
    # The action's `python -I` ignores PYTHONPATH. These go last, so that nothing there replaces our own modules.
    for folder in [*map(str, folders), *_paths_in(environ.get("PYTHONPATH", ""))]:
        absolute = os.path.abspath(folder)
        if absolute not in sys.path:
            sys.path.append(absolute)
    for packages in _paths_in(environ.get("EVALGATE_JOB_PACKAGES", "")):  # set by host/main.mjs
        if packages not in sys.path:
            site.addsitedir(packages)


def _paths_in(variable: str) -> list[str]:
    return [path for path in variable.split(os.pathsep) if path]


def _team_modules(tree: ast.Module, folders: Sequence[Path], seen: set[str]) -> Iterator[ast.Module]:
    """The team's modules that a file needs. All evals share one interpreter, which has one module of each name."""
    for name in sorted(_imported_names(tree) - seen):
        seen.add(name)
        meant = _find_module(name, folders)
        if meant is None:
            continue
        spec = find_spec(name)
        actual = Path(spec.origin) if spec and spec.origin else meant
        # The standard library and installed packages go first on purpose.
        is_the_teams = actual.is_relative_to(os.path.abspath(folders[-1])) and "site-packages" not in actual.parts
        if is_the_teams and not actual.samefile(meant):
            raise ImportError(f"`import {name}` would give {os.path.relpath(actual)}, not {meant}. Rename one of them")
        module_tree = ast.parse(meant.read_bytes(), meant)
        yield module_tree
        yield from _team_modules(module_tree, folders, seen)


def _find_module(name: str, folders: Sequence[Path]) -> Path | None:
    for folder in folders:
        for path in (folder / name / "__init__.py", folder / f"{name}.py"):
            if path.is_file():
                return path
    return None


def _imported_names(tree: ast.Module) -> set[str]:
    """The top-level modules that the code imports by absolute names."""
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module.partition(".")[0])
    return names
