"""Finds the team's Python: the evals beside a config, each with its folder's settings, and the functions it names.

What loads them is imported only for a suite that has some.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from evalgate.base.errors import AttemptFailed, Problem, UsageError
from evalgate.config.error_messages import explain
from evalgate.config.runtime import Machine
from evalgate.config.yaml_source import read_yaml
from evalgate.suite.cases import script_cases
from evalgate.suite.evals import EvalLoader, unloadable
from evalgate.suite.named_files import PYTHON_EVALS
from evalgate.suite.schema import EvalSettings, FolderConfig
from evalgate.suite.types import Eval, FunctionLoader, TeamFunction

if TYPE_CHECKING:
    from evalgate.python.loading import Imported, Loaded


def team_functions(machine: Machine, *, private: bool) -> FunctionLoader:
    """Each file is imported once, so that a setup, a check and a teardown can share its state."""
    files: dict[tuple[Path, Path], Imported] = {}

    def load(reference: str, folder: Path) -> TeamFunction:
        from evalgate.python.functions import load_function

        return load_function(reference, folder, files, machine, private=private)

    return load


def python_evals(loader: EvalLoader) -> list[Eval]:
    evals = []
    for path in _files(loader):
        with loader.gathering_problems():
            evals += _from_file(loader, path)
    return evals


def _files(loader: EvalLoader) -> list[Path]:
    document = loader.document
    if document.imported:
        return []
    if loader.config.python is None:
        return sorted(_glob(document.path.parent, PYTHON_EVALS))
    files: set[Path] = set()
    for pattern in loader.config.python:
        matched = _glob(document.path.parent, pattern)
        if not matched:
            where = document.where(("python",))
            loader.problems.append(Problem(f"`{pattern}` matches no file", "Globs are relative to the config", where))
        files.update(matched)
    return sorted(files)


def _glob(folder: Path, pattern: str) -> list[Path]:
    try:
        return [path for path in folder.glob(pattern) if path.is_file()]
    except (NotImplementedError, ValueError):  # the pattern is absolute or empty
        return []


def _from_file(loader: EvalLoader, path: Path) -> list[Eval]:
    from evalgate.python.loading import load_file

    root = loader.document.path.parent
    file_id = path.relative_to(root).as_posix().removesuffix(".py").removesuffix(".eval")
    folder = _folder_config(path, root, loader.notes)
    try:
        functions = load_file(path, root, loader.machine, private=loader.config.report.private)
    except AttemptFailed as failure:
        if loader.offline:
            raise UsageError(f"{failure}: {failure.fault.detail}") from None
        return [unloadable(loader.new_eval(file_id, path, 1, EvalSettings(), folder), failure.fault)]
    return [_from_function(loader, f"{file_id}:{function.name}", path, function, folder) for function in functions]


def _from_function(loader: EvalLoader, eval_id: str, path: Path, function: "Loaded", folder: FolderConfig) -> Eval:
    settings = function.settings
    eval_ = loader.new_eval(eval_id, path, function.script.line, settings, folder)
    with loader.hiding_private_mistakes(eval_, settings):
        eval_, dataset = loader.with_dataset(eval_, settings)
        if eval_.load_fault:
            return eval_
        build = partial(script_cases, eval_id, function.digest, function.attached)
        eval_ = loader.with_cases(eval_, settings, dataset, build)
        return replace(eval_, script=function.script, imports_digest=function.imports_digest + eval_.imports_digest)


def _folder_config(path: Path, root: Path, notes: list[str]) -> FolderConfig:
    """The folder configs between the suite's own and a file; the nearest wins."""
    merged: dict[str, object] = {}
    for folder in reversed(path.relative_to(root).parents[:-1]):
        file = root / folder / "evalgate.yml"
        if file.is_file():
            document = read_yaml(file)
            notes += document.notes
            try:
                merged |= FolderConfig.model_validate(document.value or {}).model_dump(exclude_unset=True)
            except ValidationError as error:
                raise UsageError.of(explain(error, FolderConfig, document)) from None
    return FolderConfig.model_validate(merged)
