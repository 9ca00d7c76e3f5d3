"""GSM8K's published model answers, replayed as an agent."""

import json

from tests.fakes.agent import Agent
from tests.interop.parts import shared

DATA = "data/gsm8k_example_model_solutions.jsonl"


def rows():
    return [json.loads(line) for line in shared(DATA).read_text("utf-8").split("\n") if line]


def replay(model):
    """A server that gives `model`'s recorded answer to each question. Use it in a `with`."""
    return Agent({row["question"]: row[model]["solution"] for row in rows()}.__getitem__)


def config(gate="{}"):
    return f"""
        evals:
          - id: gsm8k
            dataset: {shared(DATA)}
            assert:
              - number: "{{{{ ground_truth.split('A: ')[-1] }}}}"
                extract: 'A: (.*)'
        gate: {gate}
    """
