"""The benchmark's suite in Inspect. Arguments: URL CONCURRENCY"""

import sys

import httpx2
import inspect_ai
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes
from inspect_ai.solver import Generate, Solver, TaskState, solver

URL, CONCURRENCY = sys.argv[1], int(sys.argv[2])
CLIENT = httpx2.AsyncClient(timeout=120, limits=httpx2.Limits(max_keepalive_connections=CONCURRENCY))


@solver
def deployed_agent() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        response = await CLIENT.post(URL, json={"messages": [{"role": "user", "content": state.input_text}]})
        state.output = ModelOutput.from_content("agent", response.json()["choices"][0]["message"]["content"])
        return state

    return solve


task = inspect_ai.Task(
    json_dataset("rows.jsonl", FieldSpec(target="expected")), solver=deployed_agent(), scorer=includes()
)
[log] = inspect_ai.eval(task, model=None, max_samples=CONCURRENCY, display="none")
print(round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples), "passed")
