"""An evaluator's inputs, in the form that Foundry's evaluators read.

They come from the check, the agent's answer or the dataset's row. Below `EvaluatorInputs`, which finds them, are the
functions that give them their form: values, then conversations, then tool definitions.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evalgate.base.errors import Problem
from evalgate.base.frozen import frozen
from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.base.outcome import Transcript
from evalgate.base.records import ToolCall, Turn
from evalgate.base.text import joined
from evalgate.checks.check import Check, Ungradable
from evalgate.foundry.catalog import Evaluator
from evalgate.suite.plan import Trial
from evalgate.targets.protocols.foundry import AgentDefinition

Json = dict[str, Any]

QUERY_MESSAGES = "query_messages"
_LISTS = ("tool_definitions", "tool_calls", "expected_actions", "retrieval_ground_truth", "retrieved_documents")
_WHERE_FROM = {"ground_truth": "a `ground_truth` or `expected` column", "context": "a `context` column"}
_HTTP_METHODS = ("get", "put", "post", "delete", "patch")


class MissingInput(Ungradable):
    def __init__(self, evaluator: Evaluator, name: str) -> None:
        column = _WHERE_FROM.get(name, f"a `{name}` column")
        advice = f"Fill in {column}, or set `inputs: {{{name}: ...}}`"
        self.problem = Problem(f"`{evaluator.name}` needs `{name}`", advice)
        super().__init__(str(self.problem))


@frozen(slots=True)
class Source:
    """A column of the row that Foundry is sent or, with `sample`, a part of the answer that Foundry collects."""

    name: str
    value: Any = None
    sample: bool = False

    @property
    def reference(self) -> str:
        namespace = "sample" if self.sample else "item"
        return "{{" + f"{namespace}.{self.name}" + "}}"


@frozen
class EvaluatorInputs:
    """What there is to score on one turn."""

    trial: Trial
    transcript: Transcript  # with no turns in a cloud run, where Foundry calls the agent
    turn: int
    agent: AgentDefinition | None = None

    @property
    def turns(self) -> Sequence[Turn]:
        return self.transcript.turns

    def is_conversation(self, check: Check) -> bool:
        return check.spec.scope == "conversation" and len(self.turns) > 1

    def sources(self, check: Check, evaluator: Evaluator, label: str) -> dict[str, Source]:
        """Where each of the evaluator's inputs comes from. Raises MissingInput if one that it needs is not there."""
        given = {}
        for name, value in (check.inputs or {}).items():
            if not is_blank(value):
                column = re.sub(r"\W", "_", f"{label}_{name}")
                given[name] = Source(column, _as_input(name, value))
        if self.is_conversation(check):
            sources = self._conversation_sources(evaluator) | given
        else:
            sources = self._turn_sources(evaluator, given)
        if evaluator.reads_columns:
            return {name: replace(source, name=name) for name, source in sources.items()}
        return sources

    def _conversation_sources(self, evaluator: Evaluator) -> dict[str, Source]:
        turns = self.turns
        if evaluator.name == "groundedness":
            turns = [self._with_context_as_a_call(turn) for turn in turns]
        sources = {"messages": Source("messages", list(self._history(turns)))}
        if "tool_definitions" in evaluator.optional:
            tools = self._tools(required=False)
            if tools:
                sources["tool_definitions"] = tools
        return sources

    def _with_context_as_a_call(self, turn: Turn) -> Turn:
        """In a conversation, the evaluator looks for evidence only in the results of tools."""
        context = turn.context or self.trial.case.row.get("context")
        if is_blank(context):
            return turn
        retrieval = ToolCall(name="retrieve", arguments={}, result=context)
        return turn.model_copy(update={"tool_calls": (retrieval, *(turn.tool_calls or ()))})

    def _turn_sources(self, evaluator: Evaluator, given: dict[str, Source]) -> dict[str, Source]:
        if evaluator.name == "groundedness" and self._evidence_is_in_trace(given):
            evaluator = replace(
                evaluator, required=("response", "tool_definitions"), optional=("query",), reads="tools"
            )
        sources = {}
        for name in (*evaluator.required, *evaluator.optional):
            if source := self._default_source(name, evaluator):
                sources[name] = source
        sources |= given
        for name in evaluator.required:
            if name not in sources:
                raise MissingInput(evaluator, name)
        return sources

    def _evidence_is_in_trace(self, given: dict[str, Source]) -> bool:
        """In a cloud run, groundedness without a context finds its evidence in the agent's trace."""
        if self.turns or not self._reports_tools:
            return False
        return "context" not in given and self._context() is None

    def _default_source(self, name: str, evaluator: Evaluator) -> Source | None:
        """Where an input comes from unless the check's `inputs` give it."""
        traced = evaluator.reads != "text"
        if name == "query":
            # Groundedness takes several messages for evidence enough, and then scores against nothing.
            return self._query(traced=traced and evaluator.name != "groundedness")
        if name in ("response", "actions"):
            return self._response(traced=traced)
        if name == "tool_calls":  # always the agent's: a column of that name holds the calls that were expected
            return self._calls()
        if name == "context" and evaluator.name == "groundedness":
            return self._context() or self._tool_results()
        if name == "context":
            return self._context()
        if name == "tool_definitions":
            return self._tools(required=name in evaluator.required)
        if name == "sample" and evaluator.reads_columns:  # where code that was written for a cloud run looks
            return Source(name, {"output_text": self.turns[self.turn].reply})
        if name == "ground_truth":
            return self._column(name, "expected")
        return self._column(name)

    @property
    def _reports_tools(self) -> bool:
        if self.turns:
            return self.turns[self.turn].tool_calls is not None
        return bool(self.trial.target.config.agent)

    def _query(self, *, traced: bool) -> Source:
        message = self.trial.case.steps[self.turn].message
        if traced:
            earlier = list(self._history(self.turns[: self.turn]))
            if earlier:
                return Source(QUERY_MESSAGES, [*earlier, _text_message("user", message)])
        return Source("query", message)

    def _response(self, *, traced: bool) -> Source:
        if not self.turns:
            if traced and self._reports_tools:
                return Source("output_items", sample=True)
            return Source("output_text", sample=True)
        turn = self.turns[self.turn]
        if traced:
            return Source("response_messages", list(_answer_messages(turn, self.turn)))
        return Source("response", turn.reply)

    def _calls(self) -> Source | None:
        if not self._reports_tools:
            return None
        if not self.turns:
            return Source("tool_calls", sample=True)
        calls = self.turns[self.turn].tool_calls or ()
        return Source("tool_calls", [_call_part(call, self.turn, position) for position, call in enumerate(calls)])

    def _context(self) -> Source | None:
        if self.turns and self.turns[self.turn].context:
            return Source("context", _as_input("context", self.turns[self.turn].context))
        return self._column("context")

    def _tool_results(self) -> Source | None:
        results = []
        for turn in self.turns[: self.turn + 1]:
            for call in turn.tool_calls or ():
                if not is_blank(call.result):
                    results.append(f"{call.name}: {as_text(call.result)}")
        if not results:
            return None
        return Source("tool_results", _as_input("context", results))

    def _tools(self, *, required: bool) -> Source | None:
        """Every definition that is known, since an evaluator skips a row with a call that has none."""
        column = self._column("tool_definitions")
        if not self.turns:
            if column is None and required and self._reports_tools:
                return Source("tool_definitions", sample=True)
            return column
        if column and not isinstance(column.value, list):
            return column

        tools: list[Any] = []
        if column:
            tools += column.value
        tools += self.trial.target.protocol.declared_tools()
        if self.agent:
            tools += self.agent.tools
        for turn in self.turns:
            tools += turn.tools or ()
        definitions = _tool_definitions(tools)
        if not definitions:
            return None
        return Source("tool_definitions", definitions)

    def _column(self, name: str, *aliases: str) -> Source | None:
        for column in (name, *aliases):
            value = self.trial.case.row.get(column)
            if not is_blank(value):
                return Source(name, _as_input(name, value))
        return None

    def _history(self, turns: Sequence[Turn]) -> Iterator[Json]:
        instructions = self.agent.instructions if self.agent else None
        # As one message, since evaluators keep only the last.
        if system := joined("\n\n", instructions, self.trial.system):
            yield {"role": "system", "content": system}
        for number, turn in enumerate(turns):
            yield _text_message("user", turn.message)
            yield from _answer_messages(turn, number)


def _as_input(name: str, value: Any) -> Any:
    """The value in the form that this input takes. Evaluators refuse a list in a string, and any `context` but text."""
    if name in _LISTS and isinstance(value, str):
        with suppress(ValueError):  # the service says what is wrong with it
            value = parse_json(value)
    if name == "tool_definitions" and isinstance(value, list):
        return _tool_definitions(value)
    if name == "tool_definitions" and isinstance(value, dict):
        return _tool_definitions([value])
    if name == "context" and isinstance(value, list):
        return "\n\n".join(_passage_text(passage) for passage in value)
    if name in ("context", "ground_truth"):
        return as_text(value)
    return value


def _passage_text(passage: Any) -> str:
    if isinstance(passage, dict) and passage.keys() == {"id", "text"}:
        return as_text(passage["text"])
    return as_text(passage)


def _text_message(role: str, text: str) -> Json:
    return {"role": role, "content": [{"type": "text", "text": text}]}


def _answer_messages(turn: Turn, turn_number: int) -> Iterator[Json]:
    """The agent's side of a turn: each tool call and its result, then the reply."""
    for position, call in enumerate(turn.tool_calls or ()):
        part = _call_part(call, turn_number, position)
        yield {"role": "assistant", "content": [part]}
        if call.result is not None:
            result = {"type": "tool_result", "tool_result": call.result}
            yield {"role": "tool", "tool_call_id": part["tool_call_id"], "content": [result]}
    if turn.reply or not turn.tool_calls:
        yield _text_message("assistant", turn.reply)


def _call_part(call: ToolCall, turn_number: int, position: int) -> Json:
    call_id = call.id or f"call_{turn_number}_{position}"
    arguments = call.arguments
    if not isinstance(arguments, dict):
        arguments = {"input": arguments}
    return {"type": "tool_call", "tool_call_id": call_id, "name": call.name, "arguments": arguments}


def _tool_definitions(tools: Iterable[Any]) -> list[Any]:
    """Reads tools in OpenAI's, Anthropic's and Foundry's forms. Of several with one name, the first counts."""
    by_name: dict[object, Any] = {}
    for tool in tools:
        if not isinstance(tool, dict):  # the service says what is wrong with it
            by_name.setdefault(len(by_name), tool)
            continue
        for definition in _definitions_of(tool):
            by_name.setdefault(definition["name"], definition)
    return list(by_name.values())


def _definitions_of(tool: Json) -> Iterator[Json]:
    tool = tool.get("function") or tool
    if isinstance(tool.get("openapi"), dict):
        yield from _openapi_definitions(tool["openapi"])
    elif tool.get("name") or tool.get("type") not in ("mcp", None):  # an MCP server lists its tools in a reply
        name = tool.get("name") or tool["type"].removesuffix("_preview")
        schema = tool.get("parameters") or tool.get("input_schema") or {}
        kept = {key: tool[key] for key in ("type", "functions") if key in tool}
        yield kept | {"name": name, "description": tool.get("description") or "", "parameters": schema}


def _openapi_definitions(api: Json) -> Iterator[Json]:
    """One definition for each of the API's operations."""
    paths = (api.get("spec") or {}).get("paths") or {}
    for path in paths.values():
        for method in _HTTP_METHODS:
            if method not in path:
                continue
            operation = path[method]
            properties = {}
            for parameter in operation.get("parameters", ()):
                if "name" in parameter:
                    properties[parameter["name"]] = parameter.get("schema", {})
            yield {
                "name": f"{api.get('name')}_{operation.get('operationId')}",
                "description": operation.get("description") or operation.get("summary") or "",
                "parameters": {"type": "object", "properties": properties},
            }
