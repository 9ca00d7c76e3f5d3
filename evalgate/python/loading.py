"""Imports a file of the team's."""

import ast
import inspect
import os
import site
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from evalgate.base.cancellation import Cancelled
from evalgate.base.errors import NEEDS_HOST_ACTION
from evalgate.base.json_values import digest_of
from evalgate.config.settings import Settings
from evalgate.python.declaration import DECLARED, Declared
from evalgate.python.output import prints_through
from evalgate.python.script import ScriptDriver, failure_in
from evalgate.suite.schema import EvalSettings


@dataclass(frozen=True)
class Loaded:
    name: str
    settings: EvalSettings
    driver: ScriptDriver
    digest: str  # of its code and all that is not another eval, whatever the layout and comments
    imports_digest: str


@dataclass(frozen=True)
class Imported:
    module: ModuleType
    tree: ast.Module
    imports_digest: str
    moved_to: Path | None  # if it changed the working directory as it loaded


def load_file(path: Path, root: Path, settings: Settings, *, private: bool) -> list[Loaded]:
    """Raises TryFailed, with the file and line, if it cannot be loaded."""
    token = DECLARED.set(every := list[Declared]())
    try:
        with loading(path, settings):
            file = imported(path, root, settings, private=private)
            found = list(_evals_in(file.module, file.tree, every))
    finally:
        DECLARED.reset(token)

    def driver(declared: Declared) -> ScriptDriver:
        return ScriptDriver(declared.script, path, _line_of(declared), str(path.absolute()), file.moved_to)

    return [Loaded(name, each.settings, driver(each), digest, file.imports_digest) for name, each, digest in found]


@contextmanager
def loading(path: Path, settings: Settings) -> Iterator[None]:
    """Turns whatever goes wrong into TryFailed."""
    try:
        yield
    except Cancelled:
        raise
    except BaseException as error:  # `pytest.importorskip` and `sys.exit` raise no Exception
        failure = failure_in(path, str(path.absolute()), error, "file cannot be loaded:")
        if settings.in_container and isinstance(error, ModuleNotFoundError):
            failure.fault = failure.fault.model_copy(update={"message": f"{failure}. {NEEDS_HOST_ACTION}"})
        raise failure from None


def imported(path: Path, root: Path, settings: Settings, *, private: bool) -> Imported:
    # The action's `python -I` ignores PYTHONPATH. These go last, so that nothing there replaces our own modules.
    folders = [str(path.parent), str(root), *filter(None, settings.environ.get("PYTHONPATH", "").split(os.pathsep))]
    sys.path += [folder for folder in map(os.path.abspath, folders) if folder not in sys.path]
    for packages in filter(None, settings.environ.get("EVALGATE_JOB_PACKAGES", "").split(os.pathsep)):  # host/main.mjs
        if packages not in sys.path:
            site.addsitedir(packages)
    sys.dont_write_bytecode |= settings.in_container  # it would belong to root
    module, home = ModuleType(f"evalgate_eval_{digest_of(str(path.absolute()))[:12]}"), Path.cwd()
    module.__file__ = filename = str(path.absolute())
    sys.modules[module.__name__] = module
    tree = ast.parse(path.read_bytes(), filename)
    imports = digest_of([ast.unparse(each) for each in _own_imports(tree, [path.parent, root], set())])
    with prints_through(settings.console, private=private), chdir(home):
        exec(compile(tree, filename, "exec"), vars(module))
        return Imported(module, tree, imports, None if Path.cwd() == home else Path.cwd())


def _line_of(declared: Declared) -> int:
    return int(inspect.unwrap(declared.script).__code__.co_firstlineno)


def _evals_in(module: ModuleType, tree: ast.Module, every: Sequence[Declared]) -> Iterator[tuple[str, Declared, str]]:
    """Each with its name and digest."""
    declared = {name: value for name, value in vars(module).items() if isinstance(value, Declared)}
    own = [node for node in tree.body if isinstance(node, ast.AsyncFunctionDef) and node.name in declared]
    if twice := [name for name, uses in Counter(node.name for node in own).items() if uses > 1]:
        raise ValueError(f"two evals are named `{twice[0]}`, so the first would never run. Rename one")
    for each in every:
        function = inspect.unwrap(each.script)
        # One that an imported module keeps is that module's own affair.
        if not any(value is each for value in (*declared.values(), *function.__globals__.values())):
            cause = f"the eval `{function.__qualname__}` has no name of its own in the file, so it would never run"
            raise ValueError(f"{cause}. Move it out of its loop, class or function; for many alike, use `dataset`")
    if not declared:
        raise ValueError("it declares no eval. Put `@case` above an `async def`")
    shared = [ast.unparse(node) for node in tree.body if node not in own]
    bodies = {node.name: [ast.unparse(statement) for statement in node.body] for node in own}
    return ((name, each, digest_of([shared, bodies.get(name)])) for name, each in declared.items())


def _own_imports(tree: ast.Module, folders: Sequence[Path], seen: set[str]) -> Iterator[ast.Module]:
    """The team's modules that a file needs. All evals share one interpreter, which has one module of each name."""
    for name in sorted(set(_imported(tree)) - seen):
        seen.add(name)
        places = (path for folder in folders for path in (folder / name / "__init__.py", folder / f"{name}.py"))
        if (meant := next(filter(Path.is_file, places), None)) is None:
            continue
        spec = find_spec(name)
        other = Path(spec.origin if spec and spec.origin else meant)
        # The standard library and installed packages go first on purpose.
        is_the_teams = other.is_relative_to(os.path.abspath(folders[-1])) and "site-packages" not in other.parts
        if is_the_teams and not other.samefile(meant):
            raise ImportError(f"`import {name}` would give {os.path.relpath(other)}, not {meant}. Rename one of them")
        yield (its_tree := ast.parse(meant.read_bytes(), meant))
        yield from _own_imports(its_tree, folders, seen)


def _imported(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
