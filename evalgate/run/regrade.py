"""`--regrade`: an earlier run's conversations stand in for the agent, wherever the same things are sent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from evalgate.base.errors import TryFailed, UsageError
from evalgate.base.records import Attempt, Manifest, Regraded, Turn
from evalgate.base.time_limit import TimeLimit
from evalgate.run.plan import Job
from evalgate.store.folder import Store, read_manifest
from evalgate.targets.agent import Agent, CaseInputs, Session
from evalgate.targets.usage import cost_of

_NONE_STORED = "no stored conversation sent what this case sends. Run it without `--regrade`"
_REDACTED = "a secret was masked in the stored turn, so it is no evidence. Run the case without `--regrade`"


@dataclass(frozen=True, slots=True)
class _Stored:
    """As much of a record as it takes to choose among them."""

    record: str
    case: str
    eval: str
    inputs: str | None  # the digest of what its first turn sent beside the message
    answered: int  # turns


class StoredConversations:
    def __init__(self, folder: Path) -> None:
        """Raises UsageError unless the folder holds a run's conversations."""
        self._folder, self._store = folder, _original(Store.open(folder))
        self.manifest = manifest = self._store.manifest
        if manifest.private:
            raise UsageError(f"{folder}: is a private run, which stores no conversation. Run without `--regrade`.")
        if not manifest.evals:
            raise UsageError(f"{folder}: holds a run that never started. Name another, such as one under `previous/`.")
        self._by_opening: dict[tuple[str, int, int], list[_Stored]] = defaultdict(list)  # target, trial, messages
        self._by_case: dict[tuple[str, int, str], _Stored] = {}
        self._places_then, self._places_now = _places(manifest), dict[str, int]()
        self._used: set[tuple[str, int, str]] = set()
        for attempt in self._store.records():
            if attempt.side == "head" and (turns := _answered(attempt)):
                stored = _Stored(attempt.id, attempt.case.id, attempt.case.eval, turns[0].inputs_digest, len(turns))
                self._by_case[attempt.target.name, attempt.trial, stored.case] = stored
                for opening in _openings([turn.message for turn in turns]):
                    self._by_opening[attempt.target.name, attempt.trial, opening].append(stored)

    def named_in(self, manifest: Manifest) -> Manifest:
        """The manifest with the mark, and with the targets that gave the answers."""
        earlier, self._places_now = self.manifest, _places(manifest)
        mark = Regraded(folder=self._folder.as_posix(), commit=earlier.origin.commit, started_at=earlier.started_at)
        tested = {target.name: target for target in earlier.targets}
        targets = tuple(tested.get(target.name, target) for target in manifest.targets)
        return manifest.model_copy(update={"regraded": earlier.regraded or mark, "targets": targets})

    def make_way_for(self, store: Store) -> None:
        self._store.make_way_for(store)

    def agent_for(self, job: Job) -> Agent:
        return _Replay(self, job)

    def best_for(self, job: Job, message: str, inputs: str) -> Attempt | None:
        """Of those that began as this case does, the one most likely its own: an edited check may have renamed it."""
        side, case = (job.target.name, job.trial), job.case.id
        openings = _openings([step.message for step in job.case.steps] or [message])
        alike = next(filter(None, (self._by_opening.get((*side, opening)) for opening in reversed(openings))), [])

        def kinship(stored: _Stored) -> tuple[int, ...]:
            unclaimed = stored.case not in self._places_now and (*side, stored.case) not in self._used
            in_place = self._places_then.get(stored.case) == self._places_now[case]
            own, same_eval = stored.case == case, stored.eval == job.eval.id
            return stored.inputs in (inputs, None), own, same_eval, unclaimed, in_place, stored.answered

        # Of a case's equal tries the last is taken. A masked message matches none, and its own record says why.
        best = max(reversed(alike), key=kinship, default=self._by_case.get((*side, case)))
        if best is None:
            return None
        self._used.add((*side, best.case))
        return self._store.read(best.record)


@dataclass
class _Replay(Agent):
    """One try. It is its own session, since a conversation that was reset goes on in the same record."""

    calls_agent = False
    replays = True

    source: StoredConversations
    job: Job
    attempt: Attempt | None = None
    served: int = 0
    after_reset: bool = False

    def open_session(self, case: CaseInputs, limit: TimeLimit) -> Session:
        self.after_reset = self.served > 0
        return self

    async def send(self, message: str, tool_results: Mapping[str, Any]) -> Turn:
        target = self.job.target
        inputs = target.inputs_digest(self.job.case, tool_results, after_reset=self.after_reset)
        self.attempt = attempt = self.attempt or self.source.best_for(self.job, message, inputs)
        turn = next(iter(_answered(attempt)[self.served :]), None) if attempt else None
        if turn and turn.redacted:
            raise TryFailed("ungraded", _REDACTED)
        if not (attempt and turn and turn.message == message and self._sent_alike(attempt, turn, inputs, tool_results)):
            raise TryFailed("bad_reply", _NONE_STORED)
        self.served, self.after_reset = self.served + 1, False
        return turn.model_copy(update={"cost_usd": cost_of(turn.usage, target.config.price) or turn.cost_usd})

    def _sent_alike(self, attempt: Attempt, turn: Turn, inputs: str, tool_results: Mapping[str, Any]) -> bool:
        if turn.inputs_digest is not None:
            return turn.inputs_digest == inputs
        # The first release stored only the message, and the results of tools.
        case, answered = self.job.case, (call for call in turn.tool_calls or () if call.name in tool_results)
        nothing_else = not (case.system or self.job.target.row_columns)
        same_results = all(call.result == tool_results[call.name] for call in answered)
        return (attempt.case.digest == case.digest or nothing_else) and same_results


def _original(store: Store) -> Store:
    """A folder that was regraded in place holds only the cases planned then, and the whole run under `previous/`."""
    mark = store.manifest.regraded
    if mark and not any(spent.agent_calls for spent in store.evidence.spent.values()):
        for folder in store.folder.glob("previous/*"):
            with suppress(UsageError):
                if read_manifest(folder).started_at == mark.started_at:
                    return Store.open(folder)
    return store


def _answered(attempt: Attempt) -> Sequence[Turn]:
    """A conversation that broke off ends with the bare message that got no answer."""
    last = attempt.turns[-1] if attempt.turns and attempt.fault else None
    unanswered = last and last.inputs_digest is None and last.latency_s is None and not (last.reply or last.tool_calls)
    return attempt.turns[:-1] if unanswered else attempt.turns


def _openings(messages: Sequence[str]) -> list[int]:
    """A key for the first message, one for the first two, and so on."""
    return list(accumulate(messages, lambda key, message: hash((key, message)), initial=0))[1:]


def _places(manifest: Manifest) -> dict[str, int]:
    return {case: place for planned in manifest.evals for place, case in enumerate(planned.cases)}
