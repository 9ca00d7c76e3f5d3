from deepeval import assert_test
from deepeval.dataset import Golden
from deepeval.metrics import BaseMetric
from deepeval.test_case import LLMTestCase
from deepeval.tracing import observe

CASE = LLMTestCase(input="refund", actual_output="wrong")


class Scripted(BaseMetric):
    def __init__(self, name, score):
        self.name, self.given, self.threshold = name, score, 0.5

    def measure(self, test_case, *args, **kwargs):
        if self.given is None:
            raise ConnectionError("the judge is down")
        self.score = self.given
        return self.score

    async def a_measure(self, test_case, *args, **kwargs):
        return self.measure(test_case)

    def is_successful(self):
        self.success = self.error is None and self.score >= self.threshold
        return self.success

    @property
    def __name__(self):
        return self.name


@observe()
def answer(question):
    return "right"


def test_two_metrics_fail():
    assert_test(CASE, [Scripted("tone", 0), Scripted("facts", 0), Scripted("length", 1)], run_async=False)


def test_the_judge_is_down():
    assert_test(CASE, [Scripted("tone", None), Scripted("length", 1)], run_async=False)


def test_one_fails_while_the_judge_is_down():
    assert_test(CASE, [Scripted("tone", None), Scripted("facts", 0)], run_async=False)


def test_a_trace_passes():
    answer("refund")
    assert_test(golden=Golden(input="refund"), metrics=[Scripted("tone", 1)])


def test_a_trace_fails():
    answer("refund")
    assert_test(golden=Golden(input="refund"), metrics=[Scripted("tone", 0)])
