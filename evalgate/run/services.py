"""What all the tries of a run share."""

import time

from evalgate.model import Side
from evalgate.run.guards import Budget
from evalgate.run.plan import Job
from evalgate.run.recorder import Recorder
from evalgate.run.store import Store
from evalgate.settings import Settings
from evalgate.suite.model import Suite
from evalgate.targets.throttle import Throttle
from evalgate.targets.transport import Endpoint


class Services:
    def __init__(self, suite: Suite, settings: Settings, store: Store, started: float) -> None:
        self.suite = suite
        self.settings = settings
        self.store = store
        self.deadline = started + suite.config.deadline  # on the monotonic clock
        self.recorder = Recorder(store, settings.console.redactor)
        self.budget = Budget(suite.config.max_calls, suite.config.max_cost, store.evidence)
        self._endpoints: dict[tuple[Side, str], Endpoint] = {}

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def endpoint(self, job: Job) -> Endpoint:
        target = job.target
        if (job.side, target.name) not in self._endpoints:
            throttle = Throttle(target.config.concurrency, self.deadline)
            self._endpoints[job.side, target.name] = Endpoint(target.endpoint_url, target.headers, throttle)
        return self._endpoints[job.side, target.name]
