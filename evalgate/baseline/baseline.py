"""The baseline seam. A run has none, one, or a live one and a stored one. `live.py` has what a live one adds."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import field
from typing import Self

from evalgate.base.frozen import frozen
from evalgate.base.manifest import Agreement, BaselineInfo, Manifest
from evalgate.store.folder import Store
from evalgate.suite.matching import KnownCase
from evalgate.suite.types import Suite
from evalgate.targets.target import Target


@frozen(kw_only=True)
class Baseline(ABC):
    """Its trials become records with `side: baseline`, by calls to its `targets` or by `copy_records`.

    The gate then decides from those records and from what `add_to_manifest` put in the plan. A run calls the methods in
    the order in which they stand here.
    """

    targets: Mapping[str, Target] = field(default_factory=dict)  # under the names of the targets under test
    notes: tuple[str, ...] = ()  # for the log and the comment

    def without_targets_under_test(self, suite: Suite) -> Self:
        """Drops each target that is the very one under test. Called once all have their address and version."""
        return self

    @abstractmethod
    def add_to_manifest(self, manifest: Manifest, suite: Suite) -> Manifest:
        """The manifest with this baseline in its plan, or with a note that says why it cannot be one."""

    def copy_records(self, store: Store) -> None:  # noqa: B027 (optional)
        """Copies the trials that it already has into the store. It may be called twice, and copies each once."""

    def graded_cases(self, eval_id: str) -> list[KnownCase]:
        """The cases of this eval that it has already graded, and never skipped."""
        return []

    def known_agreement(self) -> Collection[Agreement]:
        """What `min_kappa` need not measure again."""
        return ()


@frozen(kw_only=True)
class NoSuiteYet(Baseline):
    """The base branch of a pull request that adds the suite. Every case is new."""

    def add_to_manifest(self, manifest: Manifest, suite: Suite) -> Manifest:
        return manifest.with_plan(baseline=BaselineInfo(kind="stored", targets=manifest.plan.targets))


def live_targets(baselines: Iterable[Baseline]) -> dict[str, Target]:
    targets: dict[str, Target] = {}
    for baseline in baselines:
        targets.update(baseline.targets)
    return targets
