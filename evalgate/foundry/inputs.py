"""Finds an evaluator's inputs: in the check, in the agent's answer, or in the dataset's row."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.base.records import ToolCall, Turn
from evalgate.base.text import joined
from evalgate.checks.check import Check, Transcript, Ungradable
from evalgate.foundry.catalog import Evaluator
from evalgate.foundry.messages import call_parts, said, tool_definitions, trace
from evalgate.run.plan import Job
from evalgate.targets.protocols.foundry import AgentDefinition

_LISTS = ("tool_definitions", "tool_calls", "expected_actions", "retrieval_ground_truth", "retrieved_documents")
QUERY_MESSAGES = "query_messages"
_WHERE_FROM = {"ground_truth": "a `ground_truth` or `expected` column", "context": "a `context` column"}


@dataclass(frozen=True, slots=True)
class Source:
    """A column of the row that Foundry is sent or, with `sample`, a part of the answer that Foundry collects."""

    name: str
    value: Any = None
    sample: bool = False

    @property
    def reference(self) -> str:
        return f"{{{{{'sample' if self.sample else 'item'}.{self.name}}}}}"


@dataclass(frozen=True)
class EvaluatorInputs:
    """What there is to score on one turn."""

    job: Job
    transcript: Transcript  # with no turns in a cloud run, where Foundry calls the agent
    turn: int
    agent: AgentDefinition | None = None

    @property
    def turns(self) -> Sequence[Turn]:
        return self.transcript.turns

    def is_conversation(self, check: Check) -> bool:
        return check.spec.scope == "conversation" and len(self.turns) > 1

    def sources(self, check: Check, evaluator: Evaluator, label: str) -> dict[str, Source]:
        """By the evaluator's input. Raises Ungradable if one that it needs is not there."""
        own = {
            name: Source(re.sub(r"\W", "_", f"{label}_{name}"), _shaped(name, value))
            for name, value in (check.inputs or {}).items()
            if not is_blank(value)
        }
        if self.is_conversation(check):
            sources = self._of_conversation(evaluator) | own
        else:
            sources = self._of_turn(self._grounded(evaluator, own), own)
        return (
            {name: replace(each, name=name) for name, each in sources.items()} if evaluator.reads_columns else sources
        )

    def _of_conversation(self, evaluator: Evaluator) -> dict[str, Source]:
        turns = self.turns
        if evaluator.name == "groundedness":
            turns = [self._with_context_as_a_call(turn) for turn in turns]
        whole = {"messages": Source("messages", list(self._history(turns)))}
        tools = "tool_definitions" in evaluator.optional and self._tools(required=False)
        return whole | ({"tool_definitions": tools} if tools else {})

    def _with_context_as_a_call(self, turn: Turn) -> Turn:
        """In a conversation, the evaluator looks for evidence only in the results of tools."""
        context = turn.context or self.transcript.row.get("context")
        retrieval = () if is_blank(context) else (ToolCall(name="retrieve", arguments={}, result=context),)
        return turn.model_copy(update={"tool_calls": (*retrieval, *(turn.tool_calls or ()))})

    def _grounded(self, evaluator: Evaluator, own: dict[str, Source]) -> Evaluator:
        """In a cloud run, groundedness without a context finds its evidence in the agent's trace."""
        in_trace = not self.turns and self._reports_tools and not ("context" in own or self._context())
        if evaluator.name == "groundedness" and in_trace:
            return replace(evaluator, required=("response", "tool_definitions"), optional=("query",), reads="tools")
        return evaluator

    def _of_turn(self, evaluator: Evaluator, own: dict[str, Source]) -> dict[str, Source]:
        found = {name: self._standard(name, evaluator) for name in (*evaluator.required, *evaluator.optional)}
        sources = {name: source for name, source in found.items() if source} | own
        for name in evaluator.required:
            if name not in sources:
                column = _WHERE_FROM.get(name, f"a `{name}` column")
                advice = f"Fill in {column}, or set `inputs: {{{name}: ...}}`"
                raise Ungradable(f"`{evaluator.name}` needs `{name}`. {advice}")
        return sources

    def _standard(self, name: str, evaluator: Evaluator) -> Source | None:
        traced = evaluator.reads != "text"
        if name == "query":
            # Groundedness takes several messages for evidence enough, and then scores against nothing.
            return self._query(traced and evaluator.name != "groundedness")
        if name in ("response", "actions"):
            return self._response(traced)
        if name == "tool_calls":  # always the agent's: a column of that name holds the calls that were expected
            return self._calls()
        if name == "context":
            return self._context() or (self._tool_results() if evaluator.name == "groundedness" else None)
        if name == "tool_definitions":
            return self._tools(required=name in evaluator.required)
        if name == "sample" and evaluator.reads_columns:  # where code that was written for a cloud run looks
            return Source(name, {"output_text": self.turns[self.turn].reply})
        return self._column(name, "expected") if name == "ground_truth" else self._column(name)

    @property
    def _reports_tools(self) -> bool:
        return self.turns[self.turn].tool_calls is not None if self.turns else bool(self.job.target.config.agent)

    def _query(self, traced: bool) -> Source:
        message = self.job.case.steps[self.turn].message
        if traced and (earlier := list(self._history(self.turns[: self.turn]))):
            return Source(QUERY_MESSAGES, [*earlier, said("user", message)])
        return Source("query", message)

    def _response(self, traced: bool) -> Source:
        if not self.turns:
            return Source("output_items" if traced and self._reports_tools else "output_text", sample=True)
        turn = self.turns[self.turn]
        return Source("response_messages", list(trace(turn, self.turn))) if traced else Source("response", turn.reply)

    def _calls(self) -> Source | None:
        if not self._reports_tools:
            return None
        if not self.turns:
            return Source("tool_calls", sample=True)
        return Source("tool_calls", [part for part, _ in call_parts(self.turns[self.turn], self.turn)])

    def _context(self) -> Source | None:
        retrieved = self.turns[self.turn].context if self.turns else None
        return Source("context", _shaped("context", retrieved)) if retrieved else self._column("context")

    def _tool_results(self) -> Source | None:
        calls = (call for turn in self.turns[: self.turn + 1] for call in turn.tool_calls or ())
        results = [f"{call.name}: {as_text(call.result)}" for call in calls if not is_blank(call.result)]
        return Source("tool_results", _shaped("context", results)) if results else None

    def _tools(self, *, required: bool) -> Source | None:
        """An evaluator skips a row with a call that has no definition."""
        given = self._column("tool_definitions")
        if not self.turns:
            return given or (Source("tool_definitions", sample=True) if required and self._reports_tools else None)
        if given and not isinstance(given.value, list):
            return given
        declared = [*self.job.target.protocol.declared_tools(), *(self.agent.tools if self.agent else ())]
        reported = (tool for turn in self.turns for tool in turn.tools or ())
        tools = tool_definitions([*(given.value if given else ()), *declared, *reported])
        return Source("tool_definitions", tools) if tools else None

    def _column(self, name: str, *aliases: str) -> Source | None:
        values = (self.transcript.row.get(column) for column in (name, *aliases))
        return next((Source(name, _shaped(name, value)) for value in values if not is_blank(value)), None)

    def _history(self, turns: Sequence[Turn]) -> Iterator[dict[str, Any]]:
        # As one message, since evaluators keep only the last.
        if rules := joined("\n\n", self.agent.instructions if self.agent else None, self.transcript.system):
            yield said("system", rules)
        for number, turn in enumerate(turns):
            yield said("user", turn.message)
            yield from trace(turn, number)


def _shaped(name: str, value: Any) -> Any:
    """Evaluators refuse a list in a string, and anything but text as `context`."""
    if name in _LISTS and isinstance(value, str):
        with suppress(ValueError):  # the service says what is wrong with it
            value = parse_json(value)
    if name == "tool_definitions" and isinstance(value, list | dict):
        return tool_definitions(value if isinstance(value, list) else [value])
    if name == "context" and isinstance(value, list):
        texts = (each["text"] if isinstance(each, dict) and each.keys() == {"id", "text"} else each for each in value)
        return "\n\n".join(map(as_text, texts))
    return as_text(value) if name in ("context", "ground_truth") else value
