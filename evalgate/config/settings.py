"""All that a front (the command line or the action) hands to a run. Nothing below reads `os.environ`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from evalgate.base.cancellation import Cancellation
from evalgate.base.console import Console
from evalgate.base.git import Tree
from evalgate.base.records import Origin, TrendPoint
from evalgate.config.options import Options


@dataclass(frozen=True)
class Settings:
    options: Options
    environ: Mapping[str, str]
    console: Console
    origin: Origin = field(default_factory=Origin)
    cancellation: Cancellation = field(default_factory=Cancellation)
    notes: tuple[str, ...] = ()  # what the front wants a reviewer to read, such as why there is no baseline
    trend: tuple[TrendPoint, ...] = ()  # of the base branch, for a new baseline to carry forward
    baseline_tree: Tree | None = None  # the files of `baseline-ref`
    in_container: bool = False  # so localhost is not the runner
    discovering: bool = False  # the front finds the URL, and the config's must not stand in for it
    # A whole run of a base-branch commit: in regression mode it becomes the baseline.
    on_base_branch: bool = False
    only_grading: bool = False  # as `calibrate` and `audit` do
    last_failures: frozenset[str] = frozenset()  # the ids that `failed` selects

    @property
    def calls_no_agent(self) -> bool:
        """So it needs no agent's URL, key or files."""
        return self.only_grading or self.options.regrade is not None
