import os

import httpx
import pytest
from deepeval import assert_test
from deepeval.metrics import AnswerRelevancyMetric
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase


def ask(question):
    answer = httpx.post(os.environ["MODEL_URL"], json={"messages": [{"content": question}]})
    return answer.raise_for_status().json()["choices"][0]["message"]["content"]


class Judge(DeepEvalBaseLLM):
    def load_model(self):
        return self

    def get_model_name(self):
        return "scripted"

    def generate(self, prompt, schema):
        said = "wrong!" if "wrong!" in prompt else "fine"
        verdicts = [{"verdict": "no" if said == "wrong!" else "yes", "reason": said}]
        return schema(statements=[said], verdicts=verdicts, reason=said)

    async def a_generate(self, prompt, schema):
        return self.generate(prompt, schema)


@pytest.mark.parametrize("question", ["refund", "track"])
def test_relevant(question):
    assert_test(LLMTestCase(input=question, actual_output=ask(question)), [AnswerRelevancyMetric(model=Judge())])
