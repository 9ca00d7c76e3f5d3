"""Gathers the evals, each with its dataset and its own settings."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from evalgate.base.errors import AttemptFailed, Inconclusive, Problem, UsageError
from evalgate.base.records import Fault
from evalgate.config.columns import Columns
from evalgate.config.options import Options
from evalgate.config.runtime import Machine
from evalgate.config.templates import is_template
from evalgate.config.yaml_source import Document
from evalgate.datasets.read import read_dataset
from evalgate.datasets.rows import Dataset
from evalgate.suite.attachments import FileFinder, repository_of
from evalgate.suite.cases import CaseBuilder, Rows
from evalgate.suite.external import external_suite_of, undiscovered
from evalgate.suite.labels import LABEL, labelled
from evalgate.suite.rows import RowPattern
from evalgate.suite.schema import Config, EvalConfig, EvalSettings, FolderConfig
from evalgate.suite.types import Case, Eval, ExternalSuite, FunctionLoader, TeamFunction
from evalgate.targets.protocols.recorded import REPLY_COLUMNS
from evalgate.targets.target import Target

# Gives the evals that are kept outside the config file.
EvalSource = Callable[["EvalLoader"], Iterable[Eval]]
BuildCases = Callable[[Dataset | None, Rows], tuple[Case, ...]]


@dataclass
class EvalLoader:
    document: Document
    config: Config
    targets: Mapping[str, Target]
    options: Options
    machine: Machine
    offline: bool
    functions: FunctionLoader
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    root: Path | None = None  # of the files, if they are not in a repository of their own

    def load(self, configs: Mapping[int, EvalConfig], sources: Iterable[EvalSource]) -> tuple[Eval, ...]:
        evals = []
        for index, config in configs.items():
            with self.gathering_problems():
                evals.append(self._from_yaml(config, index))
        for source in sources:
            evals += source(self)
        return tuple(evals)

    @contextmanager
    def gathering_problems(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self.problems += [problem for problem in error.problems if problem not in self.problems]

    def _from_yaml(self, config: EvalConfig, index: int) -> Eval:
        location = ("evals", index)
        eval_ = self.new_eval(config.id, self.document.path, self.document.line(location), config, FolderConfig())
        if external := external_suite_of(config, eval_.file.parent, eval_.where):
            return self._as_external(eval_, config, external)

        builder = CaseBuilder(config, self.document, location, self.functions)
        self.problems += builder.problems
        build = partial(builder.build, self._target_columns(eval_))
        with self.hiding_private_mistakes(eval_, config):
            eval_, dataset = self.with_dataset(eval_, config, builder.columns())
            if eval_.load_fault:
                return eval_
            eval_ = self.with_cases(eval_, config, dataset, build, builder.columns())
        self.notes += builder.warnings()
        if is_template(config.skip):  # then each row decides
            return eval_
        return replace(eval_, skip=config.skip)

    def _as_external(self, eval_: Eval, config: EvalConfig, external: ExternalSuite) -> Eval:
        if any(map(is_template, (*config.tags, config.critical, config.skip, config.known_failure))):
            raise UsageError("another tool's suite has no rows for a template to read", "Remove it", where=eval_.where)
        # What such a tool calls an error may be a wrong answer, which a retry would erase.
        if config.retries is None and "retries" not in self.config.model_fields_set:
            eval_ = replace(eval_, retries=0)
        return undiscovered(eval_, external, config.skip)

    def _target_columns(self, eval_: Eval) -> set[str]:
        """The columns that the eval's targets read from a row."""
        columns: set[str] = set()
        for name in eval_.targets:
            if name in self.targets:
                columns.update(self.targets[name].row_columns)
        return columns

    def with_cases(
        self,
        eval_: Eval,
        settings: EvalSettings,
        dataset: Dataset | None,
        build: BuildCases,
        columns: Collection[str] = (),
    ) -> Eval:
        """The eval with its cases, its labelled cases, its setup and its teardown."""
        folder = eval_.file.parent
        try:
            setup = self._load_function(settings.setup, folder)
            teardown = self._load_function(settings.teardown, folder)
            if isinstance(settings, EvalConfig):
                pattern = RowPattern(settings, dataset, settings.skip, settings.simulate)
            else:
                pattern = RowPattern(settings, dataset)
        except ValueError as error:
            raise UsageError(str(error), where=eval_.where) from None
        finder = FileFinder(self.root or repository_of(self.document.path), folder, _folder_of_rows(settings, folder))
        rows = Rows(pattern, [function.digest for function in (setup, teardown) if function], finder)
        description = None if pattern.describes_rows else eval_.description
        try:
            cases = build(dataset, rows)
        except UsageError as error:
            if dataset and dataset.other_format:
                raise UsageError.of([dataset.other_format, *error.problems]) from None
            raise
        eval_ = replace(eval_, cases=cases, description=description, setup=setup, teardown=teardown)
        eval_ = replace(eval_, imports_digest="".join(function.imports_digest for function in eval_.functions))

        if settings.labels is None:
            return eval_
        if settings.labels.path is None:
            raise UsageError("`labels` takes a file, not a table", "Export it", where=eval_.where)
        labels = read_dataset(settings.labels, folder, [*columns, LABEL, *REPLY_COLUMNS])
        numbered_rows = replace(rows, by_number=True)
        return replace(eval_, labelled=labelled(labels, lambda marked: build(marked, numbered_rows), self.notes))

    def _load_function(self, reference: str | None, folder: Path) -> TeamFunction | None:
        if not reference:
            return None
        return self.functions(reference, folder)

    @contextmanager
    def hiding_private_mistakes(self, eval_: Eval, settings: EvalSettings) -> Iterator[None]:
        """A mistake in a dataset is told by quoting it, which a private run may not do."""
        try:
            yield
        except UsageError:
            has_rows = settings.dataset or settings.labels
            if self.offline or not has_rows or not self.config.report.private:
                raise
            cause = f"eval `{eval_.id}` cannot use its dataset, and `report.private` keeps the cause out of this run"
            raise UsageError(cause, "`evalgate validate` shows it", where=eval_.where) from None

    def with_dataset(
        self, eval_: Eval, settings: EvalSettings, columns: Collection[str] = ()
    ) -> tuple[Eval, Dataset | None]:
        """The eval with its dataset's lineage, and that dataset. A table that cannot be read gives a `load_fault`."""
        if settings.dataset is None:
            return eval_, None
        if settings.dataset.table is None:
            dataset = read_dataset(settings.dataset, eval_.file.parent, columns)
        elif self.offline:
            self.notes.append(f"{eval_.where}: table `{settings.dataset.table}` is read only by `evalgate run`.")
            return unloadable(eval_, AttemptFailed("eval_error", "not read", source="eval").fault), None
        else:
            from evalgate.datasets.unity import read_table

            try:
                dataset = read_table(settings.dataset, self.machine, self.options.deadline)
            except Inconclusive as error:
                return unloadable(eval_, AttemptFailed("eval_error", str(error), source="eval").fault), None
        self.notes += dataset.warnings
        return replace(eval_, dataset=dataset.lineage), dataset

    def new_eval(self, eval_id: str, file: Path, line: int, settings: EvalSettings, folder: FolderConfig) -> Eval:
        """An eval's own setting outranks a flag, which outranks the folder's config and then the suite's."""
        options = self.options
        config = self.config
        retries = config.retries if settings.retries is None else settings.retries
        return Eval(
            id=eval_id,
            file=file,
            line=line,
            cases=(),
            description=settings.description,
            tags=tuple(tag for tag in settings.tags if not is_template(tag)),
            critical=settings.critical is True,
            min_passes=settings.min_passes,
            known_failure=None if is_template(settings.known_failure) else settings.known_failure,
            targets=tuple(dict.fromkeys(settings.target or folder.target or self.targets)),
            timeout=settings.timeout or options.timeout or folder.timeout or config.timeout,
            concurrency=options.concurrency or folder.concurrency or config.concurrency,
            retries=retries,
            repeats=settings.repeats or config.repeats,
            has_own_repeats=settings.repeats is not None,
        )


def _folder_of_rows(settings: EvalSettings, folder: Path) -> Path:
    """Where the paths in its rows start. Labels are copies of the dataset's rows, so theirs start there too."""
    source = settings.dataset or settings.labels
    if source and source.path:
        return (folder / source.path).parent
    return folder


def unloadable(eval_: Eval, fault: Fault) -> Eval:
    """One case, on one target, that stands for all that could not be loaded."""
    case = Case(eval_.id, "unloadable", row=Columns({}))
    return replace(eval_, cases=(case,), targets=eval_.targets[:1], repeats=1, min_passes=None, load_fault=fault)
