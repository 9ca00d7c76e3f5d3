"""Takes a round's jobs, or the answers that were collected, through Foundry's runs and into the records."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from evalgate.checks import grading
from evalgate.checks.finding import Ungradable
from evalgate.errors import Inconclusive, TryFailed
from evalgate.foundry.agents import Agent
from evalgate.foundry.answers import refuse_if_crashed, turn_in
from evalgate.foundry.batches import SYSTEM, Batch, Criterion, Json, Row, batches_of, criterion_name
from evalgate.foundry.catalog import Evaluator, evaluator_of
from evalgate.foundry.config import ROW_BYTES
from evalgate.foundry.inputs import Material
from evalgate.foundry.problems import ROLE_ADVICE, Problem, ServiceError
from evalgate.foundry.runs import Page, Runs
from evalgate.foundry.scores import NoScore, result_of
from evalgate.limits import MIB
from evalgate.model import CheckResult, Turn, canonical_json
from evalgate.redact import Redactor
from evalgate.run.dialogue import Dialogue
from evalgate.run.plan import Job
from evalgate.run.recorder import Outcome
from evalgate.run.services import Services
from evalgate.targets.transport import Wire

if TYPE_CHECKING:
    from evalgate.foundry.project import Project

RUNS_AT_ONCE = 8


@dataclass
class _Tally:
    """How each evaluator fared in one batch."""

    rows: int = 0
    failures: dict[str, list[Problem]] = field(default_factory=lambda: defaultdict(list))


class Evaluation:
    def __init__(
        self,
        services: Services,
        project: "Project",
        agents: Mapping[str | None, Agent],
        customs: Mapping[str, Evaluator],
    ) -> None:
        self._services = services
        self._runs = Runs(services, project)
        self._agents = agents
        self._customs = customs
        self._averaged = {each.metric for each in services.suite.gate.thresholds}
        self._places = asyncio.Semaphore(RUNS_AT_ONCE)
        self._denied: Inconclusive | None = None  # ends the run, once the round is recorded

    async def run_in_cloud(self, jobs: Sequence[Job]) -> None:
        rows = []
        for job in jobs:
            try:
                if job.eval.load_fault or job.eval.skip:
                    self._record(job, Outcome(fault=job.eval.load_fault, skip_reason=job.eval.skip))
                else:
                    rows.append(self._cloud_row(job))
            except Ungradable as cause:
                self._record(job, Outcome(fault=TryFailed("eval_error", str(cause), source="eval").fault))
        await self._each(batches_of(rows), self._cloud_batch)

    def _cloud_row(self, job: Job) -> Row:
        material = Material(job.case, job.target, 0)
        criteria: list[Criterion] = []
        for position, (_, check) in enumerate(job.case.checks()):
            if check.spec.kind == "foundry":
                criteria.append(self._criterion(position, material, criteria))
        system = job.case.system or job.target.config.system
        return _fitting(
            Row.of(job, criteria, {"query": job.case.steps[0].message} | ({SYSTEM: system} if system else {}))
        )

    async def _cloud_batch(self, batch: Batch) -> None:
        job, tally = batch.rows[0].job, _Tally()
        waiting = {row.key: row for row in batch.rows}
        try:
            async for page in self._runs.pages(batch, self._agents.get(job.target.config.agent)):
                queue = iter([(waiting.pop(row.key), item) for row, item in page])
                await asyncio.gather(*(self._grade(queue, tally) for _ in range(min(job.eval.concurrency, len(page)))))
            cause = self._why_missing()
            self._review(tally)
        except ServiceError as error:
            if job.side == "head":
                raise
            self._services.note(f"The baseline excuses nothing: {error}.")
            cause = "the baseline's run in Foundry gave no results"
        for row in waiting.values():
            self._record(row.job, Outcome(fault=TryFailed("bad_reply", cause, retryable=True).fault))

    async def _grade(self, queue: Iterator[tuple[Row, Json]], tally: _Tally) -> None:
        async with aclosing(Wire()) as wire:
            for row, item in queue:
                dialogue = Dialogue(row.job, self._services, wire)
                outcome = dialogue.outcome
                try:
                    outcome.turns.append(turn_in(item, row.item["query"], row.job.target.config))
                except TryFailed as failure:
                    outcome.fault = failure.fault
                else:
                    await dialogue.grade_steps()
                    self._score(row, item, outcome, tally)
                self._record(row.job, outcome)

    async def score(self, answers: Sequence[tuple[Job, Outcome]]) -> None:
        """Each answer is recorded again once all its turns are scored."""
        outcomes = {id(job): replace(each, checks=list(each.checks), regraded=True) for job, each in answers}
        rows = [row for job, _ in answers for row in self._answer_rows(job, outcomes[id(job)])]
        unscored = Counter(id(row.job) for row in rows)
        for job in (job for job, _ in answers if not unscored[id(job)]):
            self._record(job, outcomes[id(job)])

        def settle(page: Page, tally: _Tally) -> None:
            for row, item in page:
                self._score(row, item, outcomes[id(row.job)], tally)
                unscored[id(row.job)] -= 1
                if not unscored[id(row.job)]:
                    self._record(row.job, outcomes[id(row.job)])

        async def score_batch(batch: Batch) -> None:
            waiting, tally = {row.key: row for row in batch.rows}, _Tally()
            async for page in self._runs.pages(batch, None):
                settle([(waiting.pop(row.key), item) for row, item in page], tally)
            settle([(row, {}) for row in waiting.values()], _Tally())
            self._review(tally)

        await self._each(batches_of(rows), score_batch)

    def _answer_rows(self, job: Job, outcome: Outcome) -> Iterator[Row]:
        """One row for each turn that an evaluator looks at, and one for the whole conversation."""
        turns = [_without_secrets(turn, self._services.settings.console.redactor) for turn in outcome.turns]
        agent = self._agents.get(job.target.config.agent) if job.target.on_foundry else None
        groups: dict[int | None, list[Criterion]] = defaultdict(list)
        for position, (turn, check) in enumerate(job.case.checks()):
            result = outcome.checks[position]
            if check.spec.kind == "foundry" and result.passed is None and result.applicable:
                material = Material(job.case, job.target, turn, turns, agent.tools if agent else ())
                group = groups[None if material.is_conversation(check) else turn]
                try:
                    group.append(self._criterion(position, material, group))
                except Ungradable as cause:
                    outcome.checks[position] = grading.without_finding(check, turn, cause)
        for criteria in filter(None, groups.values()):
            try:
                yield _fitting(Row.of(job, criteria, {}))
            except Ungradable as cause:
                for each in criteria:
                    outcome.checks[each.position] = grading.without_finding(each.check, each.turn, cause)

    def _criterion(self, position: int, material: Material, others: Sequence[Criterion]) -> Criterion:
        turn, check = list(material.case.checks())[position]
        name, evaluator = criterion_name(check, others), evaluator_of(check, self._customs)
        return Criterion(name, position, turn, check, evaluator, material.sources(check, evaluator, name))

    def _score(self, row: Row, item: Json, outcome: Outcome, tally: _Tally) -> None:
        tally.rows += 1
        for criterion in row.criteria:
            outcome.checks[criterion.position] = self._result(criterion, item, tally)

    def _result(self, criterion: Criterion, item: Json, tally: _Tally) -> CheckResult:
        check, turn = criterion.check, criterion.turn
        try:
            refuse_if_crashed(item)
            return result_of(criterion, item, averaged=check.spec.score_name in self._averaged)
        except TryFailed as failure:
            return grading.result(check, turn, passed=None, reason=f"{failure}: {failure.fault.detail}")
        except Ungradable as cause:
            if isinstance(cause, NoScore):
                tally.failures[check.spec.score_name].append(cause.problem)
            return grading.without_finding(check, turn, cause)

    def _review(self, tally: _Tally) -> None:
        """An evaluator that scored no row at all is one fault of the set-up, and is named as such."""
        private = self._services.store.manifest.private
        broken = {name: found[0] for name, found in tally.failures.items() if len(found) >= tally.rows}
        if not broken:
            return
        problem = next((each for each in broken.values() if each.kind == "role"), next(iter(broken.values())))
        what = f"Foundry's run completed, but {', '.join(f'`{name}`' for name in broken)} scored no row"
        advice = problem.advice or f"If that names no other cause, a role is missing. {ROLE_ADVICE}"
        error = ServiceError(what, problem, private=private, advice=advice)
        if problem.kind == "role":
            self._denied = error
        else:
            self._services.note(f"{error}.")

    def _why_missing(self) -> str:
        pinned = self._services.suite.config.foundry.dataset_sync.version
        hint = f"; if the rows have changed since version `{pinned}` was uploaded, choose another" if pinned else ""
        return f"Foundry returned no row for this case{hint}"

    async def _each(self, batches: Sequence[Batch], carry_out: Callable[[Batch], Awaitable[None]]) -> None:
        """One batch's failure stops no other, since they are paid for."""

        async def in_turn(batch: Batch) -> None:
            async with self._places:
                await carry_out(batch)

        for ended in await asyncio.gather(*map(in_turn, batches), return_exceptions=True):
            if ended is not None:
                raise ended
        if self._denied:
            raise self._denied

    def _record(self, job: Job, outcome: Outcome) -> None:
        self._services.progress.advance(self._services.recorder.record(job, outcome).disposition)


def _without_secrets(turn: Turn, redactor: Redactor) -> Turn:
    """Foundry keeps what it scores, and shows it in the portal."""
    calls = turn.tool_calls and tuple(
        call.model_copy(update={"arguments": redactor.value(call.arguments), "result": redactor.value(call.result)})
        for call in turn.tool_calls
    )
    said = {"reply": redactor.text(turn.reply), "context": redactor.value(turn.context), "tool_calls": calls}
    return turn.model_copy(update=said)


def _fitting(row: Row) -> Row:
    if len(canonical_json(row.item)) > ROW_BYTES:
        raise Ungradable(f"the row is above Foundry's limit of {ROW_BYTES // MIB} MB")
    return row
