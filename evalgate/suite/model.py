"""A suite that is ready to run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalgate.checks.spec import JUDGED, Check
from evalgate.model import Fault, GateRules, Lineage
from evalgate.suite.schema import Config
from evalgate.targets.target import Target
from evalgate.templates import Columns

if TYPE_CHECKING:
    from evalgate.python.declaration import Script


@dataclass(frozen=True, slots=True)
class Step:
    message: str
    checks: tuple[Check, ...]
    tool_results: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    digest: str
    row: Columns
    steps: tuple[Step, ...] = ()  # none for an eval in Python
    system: str | None = None

    def checks(self) -> Iterator[tuple[int, Check]]:
        """Each check, with the number of its turn."""
        return ((turn, check) for turn, step in enumerate(self.steps) for check in step.checks)


@dataclass(frozen=True)
class Eval:
    id: str
    file: Path
    line: int
    cases: tuple[Case, ...]
    targets: tuple[str, ...]
    timeout: float
    retries: int
    repeats: int
    concurrency: int
    description: str | None = None
    tags: tuple[str, ...] = ()
    critical: bool = False
    skip: str | None = None
    dataset: Lineage | None = None
    script: "Script | None" = None
    load_fault: Fault | None = None  # its one case stands for all that could not be loaded

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    @cached_property
    def distinct_checks(self) -> list[Check]:
        """One check for each assertion that was written, however many rows it was filled in for."""
        found = {id(check.spec): check for case in self.cases for step in case.steps for check in step.checks}
        return list(found.values())


@dataclass(frozen=True)
class Suite:
    path: Path
    config: Config  # with flags and inputs applied
    evals: tuple[Eval, ...]  # the selected ones
    targets: Mapping[str, Target]
    gate: GateRules
    baseline_targets: Mapping[str, Target] = field(default_factory=dict)  # a live baseline's, by the same names
    records_baseline: bool = False
    imported: bool = False  # translated from another tool's file
    comment_template: str | None = None
    notes: tuple[str, ...] = ()  # for the log and the comment
    advice: tuple[str, ...] = ()  # for the log alone

    @property
    def targets_without_url(self) -> list[str]:
        return [name for name, target in self.targets.items() if not target.on_foundry and not target.config.url]

    @property
    def judges_on_foundry(self) -> bool:
        own_judge = self.config.judge and self.config.judge.url
        has_project = self.config.foundry.endpoint or any(target.on_foundry for target in self.targets.values())
        return bool(has_project and not own_judge and (self.uses(*JUDGED) or any(each.script for each in self.evals)))

    @cached_property
    def uses_foundry(self) -> bool:
        return any(each.on_foundry for each in self.targets.values()) or self.uses("foundry") or self.judges_on_foundry

    def uses(self, *kinds: str) -> bool:
        return any(check.spec.kind in kinds for each in self.evals for check in each.distinct_checks)
