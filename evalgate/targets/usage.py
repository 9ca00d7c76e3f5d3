"""The one place that reads token counts, however they are spelled, and what they cost."""

from collections.abc import Sequence
from typing import Any

from evalgate.base.records import Usage, total
from evalgate.config.file_model import Price

_MOST_TOKENS = 2**53
_WRITE_PREMIUM = 1.25  # what Anthropic charges for a write to its default cache, as a multiple of plain input
# Names are compared in lower case and without underscores, since each provider's SDKs spell them in both ways.
_INPUT = (
    "prompttokens",
    "inputtokens",
    "prompttokencount",
    "inputtokencount",
    "promptevalcount",
    "requesttokens",
    "totalinputtokens",
)
_OUTPUT = (
    "completiontokens",
    "outputtokens",
    "candidatestokencount",
    "outputtokencount",
    "evalcount",
    "responsetokens",
    "responsetokencount",
    "generatedtokencount",
    "totaloutputtokens",
)
_TOTAL = ("totaltokens", "totaltokencount")
_INPUT_DETAILS = ("prompttokensdetails", "inputtokensdetails", "inputtokendetails")
_OUTPUT_DETAILS = ("completiontokensdetails", "outputtokensdetails", "outputtokendetails")
_CACHED = (
    "cachedtokens",
    "cachedinputtokens",
    "cachereadtokens",
    "cacheread",
    "promptcachehittokens",
    "cachedcontenttokencount",
    "cachedprompttokens",
    "cachedinputtokencount",
    "totalcachedtokens",
)
_WRITTEN = ("cachewritetokens", "cachecreation", "cachecreationtokens")
_REASONING = ("reasoningtokens", "reasoning", "reasoningtokencount")
# These are counted apart from the input or the output: Anthropic's and Bedrock's cache, Gemini's tools and thoughts.
_CACHE_READ = ("cachereadinputtokens",)
_CACHE_WRITTEN = ("cachecreationinputtokens", "cachewriteinputtokens")
_TOOL_RESULTS = ("tooluseprompttokencount", "totaltoolusetokens")
_THOUGHTS = ("thoughtstokencount", "totalthoughttokens")

_Counts = dict[str, Any]


def usage_from(reported: Any) -> Usage | None:
    """One model call's counts, under the names of any of the main providers and frameworks."""
    if not reported:
        return None
    counts = _by_plain_name(reported)
    if isinstance(counts.get("tokens"), dict):  # Cohere's
        counts |= _by_plain_name(counts["tokens"])
    input_tokens = _input_tokens(counts)
    cached = _tokens(_details(counts, _INPUT_DETAILS), _CACHED)
    if not cached:
        cached = _tokens(counts, (*_CACHE_READ, *_CACHED)) or cached
    reasoning = _tokens(_details(counts, _OUTPUT_DETAILS) or counts, (*_REASONING, *_THOUGHTS))
    return Usage(
        input_tokens=input_tokens,
        cached_tokens=cached,
        cache_write_tokens=_cache_write_tokens(counts),
        output_tokens=_output_tokens(counts, input_tokens, reasoning or 0),
        reasoning_tokens=reasoning,
    )


def _input_tokens(counts: _Counts) -> int | None:
    """All of the input, with what was read from a cache or written to it."""
    input_tokens = _tokens(counts, _INPUT)
    if input_tokens is None:
        return None
    input_tokens += _tokens(counts, _TOOL_RESULTS) or 0
    cache = (_tokens(counts, _CACHE_READ) or 0) + (_tokens(counts, _CACHE_WRITTEN) or 0)
    if "prompttokens" not in counts and not _details(counts, _INPUT_DETAILS):
        return input_tokens + cache
    # A gateway passes Anthropic's names on beside OpenAI's, and most have added them to the input already.
    total_if_apart = input_tokens + cache + (_tokens(counts, _OUTPUT) or 0)
    if cache > input_tokens or _tokens(counts, _TOTAL) == total_if_apart:
        return input_tokens + cache
    return input_tokens


def _cache_write_tokens(counts: _Counts) -> int | None:
    details = _details(counts, _INPUT_DETAILS)
    return _tokens(counts, (*_CACHE_WRITTEN, "cachewritetokens")) or _tokens(details, (*_CACHE_WRITTEN, *_WRITTEN))


def _output_tokens(counts: _Counts, input_tokens: int | None, reasoning: int) -> int | None:
    """All of the output. Some servers leave reasoning out of it, though they bill it as such."""
    output_tokens = _tokens(counts, _OUTPUT)
    if output_tokens is None and "prompttokencount" in counts:  # Gemini leaves out a count of 0
        output_tokens = 0
    if output_tokens is None:
        return None
    total_tokens = _tokens(counts, _TOTAL)
    if reasoning > output_tokens or (total_tokens is None and _tokens(counts, _THOUGHTS)):
        output_tokens += reasoning
    if total_tokens is not None and input_tokens is not None:
        return max(output_tokens, total_tokens - input_tokens)
    return output_tokens


def _by_plain_name(reported: Any) -> _Counts:
    return {name.replace("_", "").lower(): count for name, count in reported.items() if count is not None}


def _details(counts: _Counts, names: Sequence[str]) -> _Counts:
    for name in names:
        if isinstance(counts.get(name), dict):  # Gemini's is a list by medium
            return _by_plain_name(counts[name])
    return {}


def _tokens(counts: _Counts, names: Sequence[str]) -> int | None:
    """The first count that is set. Raises ValueError for what is no count: a negative one would pass any budget."""
    for name in names:
        if name in counts:
            count = counts[name]
            if isinstance(count, bool) or not 0 <= count <= _MOST_TOKENS or count % 1:
                raise ValueError(f"{count} is not a number of tokens")
            return int(count)
    return None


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


def sum_usage(parts: Sequence[Usage | None]) -> Usage | None:
    """None if any part is unknown."""
    if not parts or None in parts:
        return None
    sums = {}
    for name in Usage.model_fields:
        sums[name] = total(getattr(part, name) for part in parts)
    # Most servers name a write only when there was one.
    sums["cache_write_tokens"] = sum(part.cache_write_tokens or 0 for part in parts if part) or None
    return Usage.model_validate(sums)


def cost_of(usage: Usage | None, price: Price | None) -> float | None:
    if price is None or usage is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    cached = min(usage.cached_tokens or 0, usage.input_tokens)
    cached_price = price.cached_per_mtok
    if cached_price is None:
        cached_price = price.input_per_mtok
    written = min(usage.cache_write_tokens or 0, usage.input_tokens - cached)
    write_price = price.cache_write_per_mtok
    if write_price is None:
        write_price = price.input_per_mtok * _WRITE_PREMIUM
    plain = usage.input_tokens - cached - written
    input_cost = plain * price.input_per_mtok + cached * cached_price + written * write_price
    return (input_cost + usage.output_tokens * price.output_per_mtok) / 1e6
