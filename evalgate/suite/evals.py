"""Gathers the evals, from YAML and from Python, each with its dataset and its own settings."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from evalgate.errors import Inconclusive, TryFailed, UsageError
from evalgate.model import Fault
from evalgate.settings import Settings
from evalgate.suite.cases import CaseBuilder, script_cases
from evalgate.suite.datasets.read import read_dataset
from evalgate.suite.datasets.rows import Dataset
from evalgate.suite.model import Case, Eval
from evalgate.suite.schema import Config, EvalConfig, EvalSettings, FolderConfig
from evalgate.suite.validation import explain
from evalgate.suite.yaml_source import Document, read_yaml
from evalgate.targets.target import Target
from evalgate.templates import Columns

if TYPE_CHECKING:
    from evalgate.python.loading import Loaded

PYTHON_EVALS = "evals/**/*.eval.py"


@dataclass
class EvalLoader:
    document: Document
    config: Config
    targets: Mapping[str, Target]
    settings: Settings
    offline: bool
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def load(self, configs: Mapping[int, EvalConfig]) -> tuple[Eval, ...]:
        evals = []
        for index, config in configs.items():
            with self._noting():
                evals.append(self._from_yaml(config, index))
        for path in self._python_files():
            with self._noting():
                evals += self._from_python(path)
        return tuple(evals)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self.problems += [problem for problem in error.problems if problem not in self.problems]

    def _from_yaml(self, config: EvalConfig, index: int) -> Eval:
        location = ("evals", index)
        builder = CaseBuilder(config, self.document, location)
        each = self._eval(config.id, self.document.path, self.document.line(location), config, FolderConfig())
        targets = [self.targets[name] for name in each.targets if name in self.targets]
        columns = {column for target in targets for column in target.dialect.row_columns(target.config)}
        self.problems += builder.problems
        with self._withholding(each, config):
            each, dataset = self._with_dataset(each, config, builder.columns())
            if each.load_fault:
                return each
            return replace(each, cases=builder.build(dataset, columns), skip=config.skip)

    @contextmanager
    def _withholding(self, each: Eval, own: EvalSettings) -> Iterator[None]:
        """A mistake in a dataset is told by quoting it, which a private run may not do."""
        try:
            yield
        except UsageError:
            if self.offline or not (own.dataset and self.config.report.private):
                raise
            raise UsageError(
                f"{each.where}: eval `{each.id}` cannot use its dataset, and `report.private` keeps the cause out of "
                "this run. `evalgate validate` shows it."
            ) from None

    def _python_files(self) -> list[Path]:
        root = self.document.path.parent
        if self.document.imported:
            return []
        found: set[Path] = set()
        for pattern in (PYTHON_EVALS,) if self.config.python is None else self.config.python:
            try:
                matched = [path for path in root.glob(pattern) if path.is_file()]
            except (NotImplementedError, ValueError):  # absolute or empty
                matched = []
            if not matched and self.config.python:
                where = self.document.where(("python",))
                self.problems.append(f"{where}: `{pattern}` matches no file. Globs are relative to the config.")
            found.update(matched)
        return sorted(found)

    def _from_python(self, path: Path) -> list[Eval]:
        from evalgate.python.loading import load_file

        root = self.document.path.parent
        file_id = path.relative_to(root).as_posix().removesuffix(".py").removesuffix(".eval")
        folder = self._folder_config(path)
        try:
            functions = load_file(path, root, self.settings, private=self.config.report.private)
        except TryFailed as failure:
            if self.offline:
                raise UsageError(f"{failure}: {failure.fault.detail}") from None
            return [_unloadable(self._eval(file_id, path, 1, EvalSettings(), folder), failure.fault)]
        return [self._from_function(f"{file_id}:{each.name}", path, each, folder) for each in functions]

    def _from_function(self, eval_id: str, path: Path, function: "Loaded", folder: FolderConfig) -> Eval:
        own = function.declared.settings
        each = self._eval(eval_id, path, function.line, own, folder)
        with self._withholding(each, own):
            each, dataset = self._with_dataset(each, own)
            if each.load_fault:
                return each
            return replace(each, cases=script_cases(eval_id, function.digest, dataset), script=function.declared.script)

    def _folder_config(self, path: Path) -> FolderConfig:
        """The folder configs between the suite's own and a file; the nearest wins."""
        root = self.document.path.parent
        merged: dict[str, object] = {}
        for folder in reversed(path.relative_to(root).parents[:-1]):
            if (file := root / folder / "evalgate.yml").is_file():
                document = read_yaml(file)
                try:
                    merged |= FolderConfig.model_validate(document.value or {}).model_dump(exclude_unset=True)
                except ValidationError as error:
                    raise UsageError(*explain(error, FolderConfig, document)) from None
        return FolderConfig.model_validate(merged)

    def _with_dataset(
        self, each: Eval, own: EvalSettings, columns: Collection[str] = ()
    ) -> tuple[Eval, Dataset | None]:
        if own.dataset is None:
            return each, None
        if own.dataset.table is None:
            dataset = read_dataset(own.dataset, each.file.parent, columns)
        else:
            from evalgate.suite.datasets.unity import read_table

            try:
                if self.offline:
                    self.notes.append(f"{each.where}: table `{own.dataset.table}` is read only by `evalgate run`.")
                    raise Inconclusive("not read")
                dataset = read_table(own.dataset, self.settings)
            except Inconclusive as error:
                return _unloadable(each, TryFailed("eval_error", str(error), source="eval").fault), None
        self.notes += dataset.warnings
        return replace(each, dataset=dataset.lineage), dataset

    def _eval(self, eval_id: str, file: Path, line: int, own: EvalSettings, folder: FolderConfig) -> Eval:
        """An eval's own setting outranks a flag, which outranks the folder's config and then the suite's."""
        options, config = self.settings.options, self.config
        return Eval(
            id=eval_id,
            file=file,
            line=line,
            cases=(),
            description=own.description,
            tags=own.tags,
            critical=own.critical,
            targets=tuple(dict.fromkeys(own.target or folder.target or self.targets)),
            timeout=own.timeout or options.timeout or folder.timeout or config.timeout,
            concurrency=options.concurrency or folder.concurrency or config.concurrency,
            retries=config.retries if own.retries is None else own.retries,
            repeats=own.repeats or config.repeats,
        )


def _unloadable(each: Eval, fault: Fault) -> Eval:
    """One case, on one target, that stands for all that could not be loaded."""
    case = Case(each.id, "unloadable", Columns({}))
    return replace(each, cases=(case,), targets=each.targets[:1], repeats=1, load_fault=fault)
