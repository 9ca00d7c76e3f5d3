"""Token counts as servers spell them, and what they cost."""

from collections.abc import Sequence
from typing import Any

from evalgate.base.records import Usage, total
from evalgate.config.file_model import Price

_MOST_TOKENS = 2**53
_CACHED = ("cached_tokens", "cachedInputTokens", "cacheReadTokens", "cache_read_tokens", "cache_read")


def usage_from(counts: Any) -> Usage | None:
    """Under the names of either OpenAI API, the AI SDK, AG-UI, LangChain or pydantic-ai."""
    if not counts:
        return None
    read = _first(counts, "prompt_tokens_details", "input_tokens_details", "input_token_details", "inputTokenDetails")
    written = _first(counts, "completion_tokens_details", "output_tokens_details", "outputTokenDetails") or counts
    taken = tokens(counts, "prompt_tokens", "input_tokens", "inputTokens", "promptTokens")
    given = tokens(counts, "completion_tokens", "output_tokens", "outputTokens", "completionTokens")
    reasoning = tokens(written, "reasoning_tokens", "reasoningTokens")
    # Some servers leave reasoning out of the output, though they bill it as such.
    if given is not None:
        whole = tokens(counts, "total_tokens", "totalTokens")
        given += reasoning if reasoning and reasoning > given else 0
        given = given if whole is None or taken is None else max(given, whole - taken)
    cached = tokens(read or counts, *_CACHED)
    return Usage(input_tokens=taken, cached_tokens=cached, output_tokens=given, reasoning_tokens=reasoning)


def later_usage(so_far: Usage | None, found: Sequence[Any]) -> Usage | None:
    """The counts in one document are of several model calls, and add up. Those in a stream are running totals."""
    calls = [counts for each in found for counts in (each if isinstance(each, list) else [each]) if counts]
    if not calls:
        return so_far
    latest = sum_usage([usage_from(counts) for counts in calls])
    fell = so_far and latest and (latest.total or 0) < (so_far.total or 0)  # which a running total cannot
    return sum_usage([so_far, latest]) if fell else latest


def tokens(counts: Any, *names: str) -> int | None:
    """Raises ValueError for what is no count: a negative one would pass any budget."""
    count = _first(counts, *names)
    if count is None:
        return None
    if isinstance(count, bool) or not 0 <= count <= _MOST_TOKENS or count % 1:
        raise ValueError(f"{count} is not a number of tokens")
    return int(count)


def _first(counts: Any, *names: str) -> Any:
    for name in names:
        if (value := counts.get(name)) is not None:
            return value
    return None


def sum_usage(parts: Sequence[Usage | None]) -> Usage | None:
    if not parts or None in parts:
        return None
    return Usage.model_validate({name: total(getattr(part, name) for part in parts) for name in Usage.model_fields})


def cost_of(usage: Usage | None, price: Price | None) -> float | None:
    if price is None or usage is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    cached = min(usage.cached_tokens or 0, usage.input_tokens)
    cached_price = price.input_per_mtok if price.cached_per_mtok is None else price.cached_per_mtok
    read = (usage.input_tokens - cached) * price.input_per_mtok + cached * cached_price
    return (read + usage.output_tokens * price.output_per_mtok) / 1e6
