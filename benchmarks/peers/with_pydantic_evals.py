"""The benchmark's suite in pydantic-evals, which writes no file. Arguments: URL CONCURRENCY"""

import json
import sys
from pathlib import Path

import httpx2
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, EvaluatorContext

URL, CONCURRENCY = sys.argv[1], int(sys.argv[2])
CLIENT = httpx2.AsyncClient(timeout=120, limits=httpx2.Limits(max_keepalive_connections=CONCURRENCY))


class ContainsExpected(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return ctx.expected_output in ctx.output


async def ask(message: str) -> str:
    response = await CLIENT.post(URL, json={"messages": [{"role": "user", "content": message}]})
    return response.json()["choices"][0]["message"]["content"]


rows = map(json.loads, Path("rows.jsonl").read_text().splitlines())
cases = [Case(inputs=row["input"], expected_output=row["expected"]) for row in rows]
suite = Dataset(name="say", cases=cases, evaluators=[ContainsExpected()])
report = suite.evaluate_sync(ask, max_concurrency=CONCURRENCY, progress=False)
print(sum(case.assertions["ContainsExpected"].value for case in report.cases), "passed")
