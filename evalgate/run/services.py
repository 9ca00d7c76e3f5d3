"""What all the tries of a run share."""

import time
from functools import cached_property
from typing import TYPE_CHECKING

from evalgate.errors import Inconclusive
from evalgate.model import Side
from evalgate.report.progress import Progress
from evalgate.run.guards import Budget
from evalgate.run.plan import Job
from evalgate.run.recorder import Recorder
from evalgate.run.store import Store
from evalgate.settings import Settings
from evalgate.suite.model import Suite
from evalgate.suite.schema import JudgeConfig
from evalgate.targets.target import with_path
from evalgate.targets.throttle import Throttle
from evalgate.targets.transport import Endpoint

if TYPE_CHECKING:
    from evalgate.foundry.service import Foundry
    from evalgate.run.judge import Judge


class Services:
    def __init__(self, suite: Suite, settings: Settings, store: Store, started: float) -> None:
        self.suite = suite
        self.settings = settings
        self.store = store
        self.deadline = started + suite.config.deadline  # on the monotonic clock
        self.recorder = Recorder(store, settings.console.redactor)
        self.budget = Budget(suite.config.max_calls, suite.config.max_cost, store.evidence)
        self.progress = Progress(settings.console)
        self.dead_baselines: set[str] = set()  # by target
        self._endpoints: dict[tuple[Side, str], Endpoint] = {}

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @cached_property
    def foundry(self) -> "Foundry":
        from evalgate.foundry.service import Foundry

        return Foundry(self)

    @cached_property
    def judge(self) -> "Judge | None":
        from evalgate.run.judge import Judge, address

        config, project = self.suite.config.judge or JudgeConfig(), self.suite.config.foundry
        throttle = Throttle(config.concurrency, self.deadline)
        if config.url:
            return Judge(config, Endpoint(*address(config), throttle))
        deployment = self.settings.options.judge_deployment or config.model or project.judge_deployment
        if not (self.suite.judges_on_foundry and deployment):
            return None
        url = with_path(project.endpoint or "", "/openai/v1/chat/completions")
        endpoint = Endpoint(url, config.headers, throttle, self.foundry.token, self.foundry.advice)
        return Judge(config.model_copy(update={"model": deployment}), endpoint)

    def note(self, text: str) -> None:
        """A warning for the log and for the reviewer."""
        console, notes = self.settings.console, self.store.manifest.notes
        if (note := console.redactor.text(text.replace("\n", " "))) not in notes:
            console.warn(note)
            self.store.amend(notes=(*notes, note))

    def give_up_on(self, job: Job, cause: str) -> None:
        """A dead preview ends the run. Without a baseline there is still a verdict."""
        if job.side == "head":
            raise Inconclusive(cause)
        if job.target.name not in self.dead_baselines:
            self.dead_baselines.add(job.target.name)
            self.note(f"The baseline excuses nothing that it has not graded: {cause}.")

    def endpoint(self, job: Job) -> Endpoint:
        target = job.target
        if (job.side, target.name) not in self._endpoints:
            throttle = Throttle(target.config.concurrency, self.deadline)
            self._endpoints[job.side, target.name] = (
                self.foundry.endpoint(target, throttle)
                if target.on_foundry
                else Endpoint(target.endpoint_url, target.headers, throttle)
            )
        return self._endpoints[job.side, target.name]
