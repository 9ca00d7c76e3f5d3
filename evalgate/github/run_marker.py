"""Says which run wrote a comment or status, so that an older run never overwrites a newer one's."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Self


@dataclass(frozen=True)
class RunMarker:
    run_id: int
    attempt: int
    started_ms: int

    @classmethod
    def at(cls, run_id: int, attempt: int, started: datetime) -> Self:
        return cls(run_id, attempt, int(started.timestamp() * 1000))

    @classmethod
    def found_in(cls, text: str) -> Self | None:
        match = re.search(r"\brun=([0-9]{1,20})\.([0-9]{1,9})\.([0-9]{1,20})", text)
        return cls(*map(int, match.groups())) if match else None

    def __str__(self) -> str:
        return f"run={self.run_id}.{self.attempt}.{self.started_ms}"

    def is_newer_than(self, other: "RunMarker") -> bool:
        # "Re-run jobs" keeps a run's old id, so there only the clock can tell.
        if self.run_id != other.run_id and max(self.attempt, other.attempt) > 1:
            return self.started_ms > other.started_ms
        return (self.run_id, self.attempt) > (other.run_id, other.attempt)
