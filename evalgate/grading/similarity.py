"""The grader of `similar`: the cosine of two texts, by an OpenAI-compatible endpoint for embeddings."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from evalgate.base.errors import AttemptFailed
from evalgate.base.frozen import frozen
from evalgate.base.json_values import parse_json
from evalgate.base.outcome import Transcript
from evalgate.base.records import CheckResult, Usage
from evalgate.base.time_limits import TimeLimit
from evalgate.checks import evaluation
from evalgate.checks.check import Check, Finding, Missed
from evalgate.checks.picking import pick
from evalgate.grading.graders import Grader, GradingContext, ungraded
from evalgate.net.client import HttpClient
from evalgate.net.messages import Request
from evalgate.suite.types import Case
from evalgate.targets.config import JudgeConfig
from evalgate.targets.cut_prompts import refuse_if_cut
from evalgate.targets.http_protocol import WRONG_SHAPE
from evalgate.targets.usage import cost_of, usage_from

SIMILAR_FROM = 0.8


@frozen
class Similarity(Grader):
    config: JudgeConfig
    client: HttpClient

    async def grade(
        self, check: Check, turn: int, case: Case, transcript: Transcript, context: GradingContext
    ) -> CheckResult:
        try:
            subject = pick(check, transcript.turns, turn)
            if not subject.text.strip():
                raise Missed("an empty text has no meaning to compare")
            compare = partial(self._compare, [subject.text, check.expected], context.timeout)
            cosine, usage = await context.retry.call(compare)
        except evaluation.CHECK_ERRORS as cause:
            return evaluation.without_finding(check, turn, cause)
        except AttemptFailed as failure:
            return ungraded(check, turn, "the model for embeddings", failure)

        score = cosine
        if check.spec.negate:  # turned round, it must not exceed 1
            score = max(cosine, 0)
        reason = f"the cosine is {cosine:.3f}"
        finding = Finding(holds=cosine >= SIMILAR_FROM, measure=cosine, score=score, reason=reason, usage=usage)
        result = evaluation.apply_modifiers(check, turn, finding, subject)
        return result.model_copy(update={"cost_usd": cost_of(usage, self.config.price)})

    async def _compare(self, texts: Sequence[str], timeout: float) -> tuple[float, Usage]:
        body: dict[str, Any] = {"input": texts}
        if self.config.model:
            body["model"] = self.config.model
        async with TimeLimit(timeout) as limit, self.client.exchange(Request(body | self.config.body), limit) as reply:
            received = await reply.text()
        try:
            answer = parse_json(received)
            one, other = answer["data"]
            reported = usage_from(answer.get("usage")) or Usage()
            usage = Usage(input_tokens=reported.input_tokens, output_tokens=0)
            refuse_if_cut("\n".join(texts), usage)
            return _cosine(one["embedding"], other["embedding"]), usage
        except (*WRONG_SHAPE, ArithmeticError):
            raise AttemptFailed("bad_reply", "its answer holds no two embeddings", received, source="judge") from None


def _cosine(one: Sequence[float], other: Sequence[float]) -> float:
    dot_product = math.fsum(left * right for left, right in zip(one, other, strict=True))
    return min(dot_product / (math.hypot(*one) * math.hypot(*other)), 1)
