"""What a run lends to whatever connects to an agent or a service."""

from dataclasses import dataclass
from pathlib import Path

from evalgate.base.processes import Children
from evalgate.config.inheritance import child_environment
from evalgate.config.settings import Settings


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    deadline: float  # on the monotonic clock
    folder: Path  # the config's, where commands run
    private: bool = False
    direct: bool = False  # the app was started by this run, so no proxy can reach it

    def children(self, *, quiet: bool = False) -> Children:
        show = self.settings.console.say if not (quiet or self.private) else lambda line: None
        return Children(self.folder, child_environment(self.settings, self.folder), show)
