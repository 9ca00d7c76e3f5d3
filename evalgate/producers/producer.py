"""The producer seam, and what all the attempts of a run share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from evalgate.base.retries import RetryPolicy
from evalgate.config.runtime import Machine, Runtime
from evalgate.gate.scheduling import Pace
from evalgate.grading.graders import Graders, GradingContext
from evalgate.producers.guards import Budget
from evalgate.producers.progress import Progress
from evalgate.producers.recorder import Recorder
from evalgate.store.folder import Store
from evalgate.suite.plan import Trial
from evalgate.suite.types import Eval, Suite


class Producer(ABC):
    pace: Pace = "single"

    @abstractmethod
    async def produce(self, trials: Sequence[Trial]) -> None:
        """Gets each trial's answer, has it graded and gives it to the recorder. Raises RunError to end the run."""


class RunContext:
    def __init__(self, suite: Suite, store: Store, machine: Machine, started: float) -> None:
        self.suite = suite
        self.store = store
        self.machine = machine
        self.deadline = started + suite.config.deadline  # on the monotonic clock
        self.runtime = Runtime(machine, self.deadline, suite.path.parent.absolute(), store.manifest.plan.private)
        self.progress = Progress(machine.console)
        self.recorder = Recorder(store, machine.console.redactor, self.progress)
        self.budget = Budget(suite.config.max_calls, suite.config.max_cost, store.evidence)

    def spare_trials(self) -> float:
        """About how many more the deadline and the caps allow, at the pace so far."""
        share_of_time = 1 - self.runtime.seconds_left / self.suite.config.deadline
        share_used = max(share_of_time, self.budget.share_used)
        if not (self.progress.done and share_used > 0):
            return math.inf
        return self.progress.done * (1 - share_used) / share_used

    def retry_policy(self, eval_: Eval) -> RetryPolicy:
        return RetryPolicy(eval_.retries, self.deadline)

    def grading_context(self, eval_: Eval, graders: Graders) -> GradingContext:
        """For one attempt."""
        return GradingContext(graders, eval_.timeout, self.retry_policy(eval_))

    def note(self, text: str) -> None:
        """A warning for the log and for the reviewer."""
        note = self.machine.console.redactor.error_text(text.replace("\n", " "))
        if note not in self.store.manifest.presentation.notes:
            self.machine.console.warn(note)
            self.store.save(self.store.manifest.with_note(note))
