"""The grader of `similar`: the cosine of two texts, by an OpenAI-compatible endpoint for embeddings."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter, mul

from evalgate.base.errors import TryFailed
from evalgate.base.json_values import parse_json
from evalgate.base.records import CheckResult, Usage
from evalgate.base.time_limit import TimeLimit
from evalgate.checks import grading
from evalgate.checks.check import Check, Finding, Missed, Transcript
from evalgate.checks.picking import pick
from evalgate.net.client import HttpClient
from evalgate.net.failures import backoff_s
from evalgate.net.messages import Request
from evalgate.run.graders import Grader, model_failed
from evalgate.run.plan import Job
from evalgate.targets.config import JudgeConfig
from evalgate.targets.http_protocol import WRONG_SHAPE
from evalgate.targets.usage import cost_of, tokens

SIMILAR_FROM = 0.8


@dataclass(frozen=True)
class Similarity(Grader):
    config: JudgeConfig
    client: HttpClient

    async def grade(self, check: Check, transcript: Transcript, turn: int, job: Job) -> CheckResult:
        try:
            subject = pick(check, transcript.turns, turn)
            if not subject.text.strip():
                raise Missed("an empty text has no meaning to compare")
            cosine, usage = await self._with_retries([subject.text, check.expected], job)
        except grading.NO_FINDING as cause:
            return grading.without_finding(check, turn, cause)
        except TryFailed as failure:
            return model_failed(check, turn, "the model for embeddings", failure)
        score = max(cosine, 0) if check.spec.negate else cosine  # turned round, it must not exceed 1
        finding = Finding(cosine >= SIMILAR_FROM, cosine, score, reason=f"the cosine is {cosine:.3f}", usage=usage)
        result = grading.conclude(check, turn, finding, subject)
        return result.model_copy(update={"cost_usd": cost_of(usage, self.config.price)})

    async def _with_retries(self, texts: Sequence[str], job: Job) -> tuple[float, Usage]:
        failures = 0
        while True:
            try:
                return await self._cosine(texts, job.eval.timeout)
            except TryFailed as failure:
                failures += 1
                if not failure.fault.retryable or failures > job.eval.retries:
                    raise
                await asyncio.sleep(backoff_s(failures))

    async def _cosine(self, texts: Sequence[str], timeout: float) -> tuple[float, Usage]:
        body = {"input": texts} | ({"model": self.config.model} if self.config.model else {}) | self.config.body
        async with TimeLimit(timeout) as limit, self.client.exchange(Request(body), limit) as reply:
            said = await reply.text()
        try:
            answer = parse_json(said)
            one, other = map(itemgetter("embedding"), answer["data"])
            lengths = math.hypot(*one) * math.hypot(*other)
            cosine = math.fsum(mul(*pair) for pair in zip(one, other, strict=True)) / lengths
            return min(cosine, 1), Usage(
                input_tokens=tokens(answer.get("usage") or {}, "prompt_tokens"), output_tokens=0
            )
        except (*WRONG_SHAPE, ArithmeticError):
            raise TryFailed("bad_reply", "its answer holds no two embeddings", said, source="judge") from None
