"""What all the tries of a run share."""

import time

from evalgate.config.runtime import Runtime
from evalgate.config.settings import Settings
from evalgate.run.guards import Budget
from evalgate.run.progress import Progress
from evalgate.run.recorder import Recorder
from evalgate.store.folder import Store
from evalgate.suite.types import Suite


class RunContext:
    def __init__(self, suite: Suite, settings: Settings, store: Store, started: float) -> None:
        self.suite = suite
        self.settings = settings
        self.store = store
        self.deadline = started + suite.config.deadline  # on the monotonic clock
        self.runtime = Runtime(settings, self.deadline, suite.path.parent.absolute(), store.manifest.private)
        self.progress = Progress(settings.console)
        self.recorder = Recorder(store, settings.console.redactor, self.progress)
        self.budget = Budget(suite.config.max_calls, suite.config.max_cost, store.evidence)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def note(self, text: str) -> None:
        """A warning for the log and for the reviewer."""
        console, notes = self.settings.console, self.store.manifest.notes
        if (note := console.redactor.text(text.replace("\n", " "))) not in notes:
            console.warn(note)
            self.store.amend(notes=(*notes, note))
