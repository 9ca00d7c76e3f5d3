"""Gathers the evals, each with its dataset and its own settings."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalgate.base.errors import Inconclusive, TryFailed, UsageError
from evalgate.base.records import Fault
from evalgate.config.columns import Columns
from evalgate.config.settings import Settings
from evalgate.config.templates import is_template
from evalgate.config.yaml_source import Document
from evalgate.datasets.read import read_dataset
from evalgate.datasets.rows import Dataset
from evalgate.suite.cases import CaseBuilder, Rows
from evalgate.suite.harnessed import harness_of, unplanned
from evalgate.suite.labels import LABEL, labelled
from evalgate.suite.rows import RowPattern
from evalgate.suite.schema import Config, EvalConfig, EvalSettings, FolderConfig
from evalgate.suite.types import Case, Eval, FunctionLoader
from evalgate.targets.protocols.recorded import REPLY_COLUMNS
from evalgate.targets.target import Target

# Gives the evals that are kept outside the config file.
EvalSource = Callable[["EvalLoader"], Iterable[Eval]]
Build = Callable[[Dataset | None, Rows], tuple[Case, ...]]


@dataclass
class EvalLoader:
    document: Document
    config: Config
    targets: Mapping[str, Target]
    settings: Settings
    offline: bool
    functions: FunctionLoader
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def load(self, configs: Mapping[int, EvalConfig], sources: Iterable[EvalSource]) -> tuple[Eval, ...]:
        evals = []
        for index, config in configs.items():
            with self.noting():
                evals.append(self._from_yaml(config, index))
        for source in sources:
            evals += source(self)
        return tuple(evals)

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self.problems += [problem for problem in error.problems if problem not in self.problems]

    def _from_yaml(self, config: EvalConfig, index: int) -> Eval:
        location = ("evals", index)
        eval_ = self.new_eval(config.id, self.document.path, self.document.line(location), config, FolderConfig())
        if harness := harness_of(config, eval_.file.parent, eval_.where):
            if any(map(is_template, (*config.tags, config.critical, config.skip))):
                raise UsageError(f"{eval_.where}: another tool's suite has no rows for a template to read. Remove it.")
            # What such a tool calls an error may be a wrong answer, which a retry would erase.
            asked = config.retries is not None or "retries" in self.config.model_fields_set
            return unplanned(eval_ if asked else replace(eval_, retries=0), harness, config.skip)
        builder = CaseBuilder(config, self.document, location, self.functions)
        targets = [self.targets[name] for name in eval_.targets if name in self.targets]
        columns = {column for target in targets for column in target.row_columns}
        self.problems += builder.problems
        with self.withholding(eval_, config):
            eval_, dataset = self.with_dataset(eval_, config, builder.columns())
            if eval_.load_fault:
                return eval_
            skip = None if is_template(config.skip) else config.skip
            eval_ = self.with_cases(
                eval_, config, dataset, lambda own, rows: builder.build(own, columns, rows), builder.columns()
            )
        self.notes += builder.doubts()
        return replace(eval_, skip=skip)

    def with_cases(
        self, eval_: Eval, own: EvalSettings, dataset: Dataset | None, build: Build, columns: Collection[str] = ()
    ) -> Eval:
        """With its labelled cases, its setup and its teardown too."""
        folder, skip, simulate = eval_.file.parent, getattr(own, "skip", None), getattr(own, "simulate", None)
        try:
            setup, teardown = (self.functions(each, folder) if each else None for each in (own.setup, own.teardown))
            pattern = RowPattern(own, dataset, skip, simulate)
        except ValueError as error:
            raise UsageError(f"{eval_.where}: {str(error).rstrip('.')}.") from None
        rows = Rows(pattern, [each.digest for each in (setup, teardown) if each])
        description = None if pattern.describes_rows else eval_.description
        eval_ = replace(eval_, cases=build(dataset, rows), description=description, setup=setup, teardown=teardown)
        eval_ = replace(eval_, imports_digest="".join(each.imports_digest for each in eval_.functions))
        if own.labels is None:
            return eval_
        if own.labels.path is None:
            raise UsageError(f"{eval_.where}: `labels` takes a file, not a table. Export it.")
        labels = read_dataset(own.labels, folder, [*columns, LABEL, *REPLY_COLUMNS])
        return replace(
            eval_, labelled=labelled(labels, lambda given: build(given, replace(rows, by_number=True)), self.notes)
        )

    @contextmanager
    def withholding(self, eval_: Eval, own: EvalSettings) -> Iterator[None]:
        """A mistake in a dataset is told by quoting it, which a private run may not do."""
        try:
            yield
        except UsageError:
            if self.offline or not ((own.dataset or own.labels) and self.config.report.private):
                raise
            problem = f"eval `{eval_.id}` cannot use its dataset, and `report.private` keeps the cause out of this run"
            raise UsageError(f"{eval_.where}: {problem}. `evalgate validate` shows it.") from None

    def with_dataset(
        self, eval_: Eval, own: EvalSettings, columns: Collection[str] = ()
    ) -> tuple[Eval, Dataset | None]:
        if own.dataset is None:
            return eval_, None
        if own.dataset.table is None:
            dataset = read_dataset(own.dataset, eval_.file.parent, columns)
        else:
            from evalgate.datasets.unity import read_table

            try:
                if self.offline:
                    self.notes.append(f"{eval_.where}: table `{own.dataset.table}` is read only by `evalgate run`.")
                    raise Inconclusive("not read")
                dataset = read_table(own.dataset, self.settings)
            except Inconclusive as error:
                return unloadable(eval_, TryFailed("eval_error", str(error), source="eval").fault), None
        self.notes += dataset.warnings
        return replace(eval_, dataset=dataset.lineage), dataset

    def new_eval(self, eval_id: str, file: Path, line: int, own: EvalSettings, folder: FolderConfig) -> Eval:
        """An eval's own setting outranks a flag, which outranks the folder's config and then the suite's."""
        options, config = self.settings.options, self.config
        return Eval(
            id=eval_id,
            file=file,
            line=line,
            cases=(),
            description=own.description,
            tags=tuple(tag for tag in own.tags if not is_template(tag)),
            critical=own.critical is True,
            min_passes=own.min_passes,
            known_failure=own.known_failure,
            targets=tuple(dict.fromkeys(own.target or folder.target or self.targets)),
            timeout=own.timeout or options.timeout or folder.timeout or config.timeout,
            concurrency=options.concurrency or folder.concurrency or config.concurrency,
            retries=config.retries if own.retries is None else own.retries,
            repeats=own.repeats or config.repeats,
        )


def unloadable(eval_: Eval, fault: Fault) -> Eval:
    """One case, on one target, that stands for all that could not be loaded."""
    case = Case(eval_.id, "unloadable", row=Columns({}))
    return replace(eval_, cases=(case,), targets=eval_.targets[:1], repeats=1, min_passes=None, load_fault=fault)
