"""Token counts as servers spell them, and what they cost."""

from collections.abc import Sequence
from typing import Any

from evalgate.base.records import Usage, total
from evalgate.config.file_model import Price

_MOST_TOKENS = 2**53
_INPUT_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details", "inputTokenDetails")
_OUTPUT_DETAILS = ("completion_tokens_details", "output_tokens_details", "outputTokenDetails")
_CACHED = ("cached_tokens", "cachedInputTokens", "cacheReadTokens", "cache_read_tokens", "cache_read")


def usage_from(counts: Any) -> Usage | None:
    """Reads counts under the names of either OpenAI API, the AI SDK, AG-UI, LangChain or pydantic-ai."""
    if not counts:
        return None
    input_details = _first(counts, *_INPUT_DETAILS) or counts
    output_details = _first(counts, *_OUTPUT_DETAILS) or counts
    input_tokens = tokens(counts, "prompt_tokens", "input_tokens", "inputTokens", "promptTokens")
    output_tokens = tokens(counts, "completion_tokens", "output_tokens", "outputTokens", "completionTokens")
    reasoning = tokens(output_details, "reasoning_tokens", "reasoningTokens")
    # Some servers leave reasoning out of the output, though they bill it as such.
    if output_tokens is not None:
        if reasoning and reasoning > output_tokens:
            output_tokens += reasoning
        total_tokens = tokens(counts, "total_tokens", "totalTokens")
        if total_tokens is not None and input_tokens is not None:
            output_tokens = max(output_tokens, total_tokens - input_tokens)
    return Usage(
        input_tokens=input_tokens,
        cached_tokens=tokens(input_details, *_CACHED),
        output_tokens=output_tokens,
        reasoning_tokens=reasoning,
    )


def updated_usage(so_far: Usage | None, matches: Sequence[Any]) -> Usage | None:
    """The usage after one more document, in which each match is one model call's counts or a list of them.

    The counts in one document add up. Those in a stream are running totals.
    """
    model_calls = []
    for match in matches:
        if isinstance(match, list):
            model_calls += match
        else:
            model_calls.append(match)
    usages = [usage_from(counts) for counts in model_calls if counts]
    if not usages:
        return so_far
    latest = sum_usage(usages)
    if so_far and latest and (latest.total or 0) < (so_far.total or 0):  # a running total cannot fall
        return sum_usage([so_far, latest])
    return latest


def tokens(counts: Any, *names: str) -> int | None:
    """The first count that is set. Raises ValueError for what is no count: a negative one would pass any budget."""
    count = _first(counts, *names)
    if count is None:
        return None
    if isinstance(count, bool) or not 0 <= count <= _MOST_TOKENS or count % 1:
        raise ValueError(f"{count} is not a number of tokens")
    return int(count)


def _first(counts: Any, *names: str) -> Any:
    for name in names:
        value = counts.get(name)
        if value is not None:
            return value
    return None


def sum_usage(parts: Sequence[Usage | None]) -> Usage | None:
    """None if any part is unknown."""
    if not parts or None in parts:
        return None
    sums = {}
    for name in Usage.model_fields:
        sums[name] = total(getattr(part, name) for part in parts)
    return Usage.model_validate(sums)


def cost_of(usage: Usage | None, price: Price | None) -> float | None:
    if price is None or usage is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    cached = min(usage.cached_tokens or 0, usage.input_tokens)
    cached_price = price.cached_per_mtok
    if cached_price is None:
        cached_price = price.input_per_mtok
    input_cost = (usage.input_tokens - cached) * price.input_per_mtok + cached * cached_price
    return (input_cost + usage.output_tokens * price.output_per_mtok) / 1e6
