"""`--regrade`: an earlier run's conversations stand in for the agent, wherever the same things are sent."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.records import Attempt, Manifest, Regraded
from evalgate.config.runtime import Runtime
from evalgate.run.plan import Job
from evalgate.run.replay import Replay
from evalgate.store.folder import Store, read_manifest
from evalgate.suite.types import Eval, Suite
from evalgate.targets.agent import Agent


@dataclass(frozen=True, slots=True)
class _Stored:
    """As much of a record as it takes to choose among them."""

    record: str
    case: str
    eval: str
    opening: int  # the key of its first message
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
            if attempt.side == "head" and attempt.turns:
                self._index(attempt)

    def _index(self, attempt: Attempt) -> None:
        side, case, turns = (attempt.target.name, attempt.trial), attempt.case, attempt.turns
        openings, answered = _openings([turn.message for turn in turns]), sum(not turn.unanswered for turn in turns)
        stored = _Stored(attempt.id, case.id, case.eval, openings[0], turns[0].inputs_digest, answered)
        if answered >= self._by_case.get((*side, case.id), stored).answered:
            self._by_case[*side, case.id] = stored
        for opening in openings:
            self._by_opening[*side, opening].append(stored)

    def fitted(self, suite: Suite) -> Suite:
        """The suite with the stored run's repeats, unless it sets its own, and with what is left out said."""
        then = {planned.id: planned.repeats for planned in self.manifest.evals}
        own = "repeats" in suite.config.model_fields_set

        def fitted(eval_: Eval) -> Eval:
            kept = own or eval_.repeats > 1 or eval_.load_fault
            return eval_ if kept else replace(eval_, repeats=then.get(eval_.id, 1))

        suite = replace(suite, evals=tuple(map(fitted, suite.evals)))
        return replace(suite, notes=(*suite.notes, *self._caveats(suite, then)))

    def _caveats(self, suite: Suite, repeats_then: dict[str, int]) -> Iterator[str]:
        if any(eval_.repeats < repeats_then.get(eval_.id, 1) for eval_ in suite.evals):
            yield "The stored run has more trials than `repeats` asks for, and the others are not graded."
        unstored = any(each.answered and each.inputs is None for each in self._by_case.values())
        prompted = any(target.config.system for target in suite.targets.values())
        if unstored and (prompted or any(eval_.scripted for eval_ in suite.evals)):
            yield "An earlier release stored this run, so a changed `system` or a new `t.reset()` goes unnoticed."

    def named_in(self, manifest: Manifest) -> Manifest:
        """The manifest with the mark, and with the targets that gave the answers."""
        earlier, self._places_now = self.manifest, _places(manifest)
        mark = Regraded(folder=self._folder.as_posix(), commit=earlier.origin.commit, started_at=earlier.started_at)
        tested = {target.name: target for target in earlier.targets}
        targets = tuple(tested.get(own.name, own) if own.calls_agent else own for own in manifest.targets)
        return manifest.model_copy(update={"regraded": earlier.regraded or mark, "targets": targets})

    def make_way_for(self, store: Store) -> None:
        self._store.make_way_for(store)

    def agent_for(self, runtime: Runtime, job: Job) -> Agent:
        """Answers that stand in a dataset are read from it anew."""
        protocol = job.target.protocol
        return Replay(job, partial(self._tries_for, job)) if protocol.calls_agent else protocol.connect(runtime)

    def _tries_for(self, job: Job, message: str, inputs: str) -> list[Attempt]:
        """Of those that began as this case does, the ones most likely its own: an edited check may have renamed it."""
        side, case = (job.target.name, job.trial), job.case.id
        openings = _openings([step.message for step in job.case.steps] or [message])
        own = self._by_case.get((*side, case))
        alike = next(filter(None, (self._by_opening.get((*side, opening)) for opening in reversed(openings))), [])

        def kinship(stored: _Stored) -> tuple[int, ...]:
            unclaimed = stored.case not in self._places_now and (*side, stored.case) not in self._used
            in_place = self._places_then.get(stored.case) == self._places_now[case]
            return stored.inputs in (inputs, None), stored.eval == job.eval.id, unclaimed, in_place, stored.answered

        # Its own record serves even if it holds no answer: another case's would hide that.
        best = own if own and own.opening == openings[0] and own.inputs in (inputs, None) else None
        # Of equal tries the last is taken. A masked message matches none, and its own record says why.
        if (best := best or max(reversed(alike), key=kinship, default=own)) is None:
            return []
        self._used.add((*side, best.case))
        tries = (entry.id for entry in self._store.evidence.tries((best.case, side[0])) if entry.trial == job.trial)
        return [self._store.read(record) for record in sorted(tries, key=lambda record: record == best.record)]


def _original(store: Store) -> Store:
    """A folder that was regraded in place holds only the cases planned then, and the whole run under `previous/`."""
    mark = store.manifest.regraded
    if mark and not any(spent.agent_calls for spent in store.evidence.spent.values()):
        for folder in store.folder.glob("previous/*"):
            with suppress(UsageError):
                if read_manifest(folder).started_at == mark.started_at:
                    return Store.open(folder)
    return store


def _openings(messages: Sequence[str]) -> list[int]:
    """A key for the first message, one for the first two, and so on."""
    return list(accumulate(messages, lambda key, message: hash((key, message)), initial=0))[1:]


def _places(manifest: Manifest) -> dict[str, int]:
    return {case: place for planned in manifest.evals for place, case in enumerate(planned.cases)}
