"""Gathers the evals, from YAML and from Python, each with its dataset and its own settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalgate.errors import UsageError
from evalgate.settings import Settings
from evalgate.suite.cases import CaseBuilder
from evalgate.suite.datasets.config import DatasetConfig
from evalgate.suite.datasets.read import read_dataset
from evalgate.suite.datasets.rows import Dataset
from evalgate.suite.model import Eval
from evalgate.suite.schema import Config, EvalConfig
from evalgate.suite.yaml_source import Document
from evalgate.targets.target import Target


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
            try:
                evals.append(self._from_yaml(config, index))
            except UsageError as error:
                self.problems += error.problems
        return tuple(evals)

    def _from_yaml(self, config: EvalConfig, index: int) -> Eval:
        location = ("evals", index)
        builder = CaseBuilder(config, self.document, location)
        dataset = self._dataset(config.dataset, self.document.path.parent) if config.dataset else None
        targets = [self.targets[name] for name in config.target or self.targets if name in self.targets]
        columns = {column for target in targets for column in target.dialect.row_columns(target.config)}
        return self._eval(
            config,
            id=config.id,
            file=self.document.path,
            line=self.document.line(location),
            cases=builder.build(dataset, columns),
            dataset=dataset and dataset.lineage,
            skip=config.skip,
        )

    def _dataset(self, config: DatasetConfig, folder: Path) -> Dataset:
        dataset = read_dataset(config, folder)
        self.notes += dataset.warnings
        return dataset

    def _eval(self, own: EvalConfig, **fields: Any) -> Eval:
        """A setting on one eval outranks the run's."""
        return Eval(
            description=own.description,
            tags=own.tags,
            critical=own.critical,
            targets=tuple(dict.fromkeys(own.target or self.targets)),
            timeout=own.timeout or self.config.timeout,
            retries=self.config.retries if own.retries is None else own.retries,
            repeats=own.repeats or self.config.repeats,
            **{"concurrency": self.config.concurrency, **fields},
        )
