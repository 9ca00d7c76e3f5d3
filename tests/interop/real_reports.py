"""What a reviewer reads of a red suite on the real promptfoo and DeepEval. test_suites.py runs these."""

from playwright.sync_api import expect

from tests.interop.browser import chromium
from tests.interop.real_suites import env  # noqa: F401
from tests.report.github_markdown import Rendered

PREAMBLE = "You are the support agent of a shop for tents and lanterns. Answer briefly, and always be polite. "
REASON = "The reply sends the customer to another shop, and says nothing of the refund that was asked for."
DEEPEVAL_TEST = f"""
    from deepeval import assert_test
    from deepeval.metrics import BaseMetric
    from deepeval.test_case import LLMTestCase

    class Relevancy(BaseMetric):
        __name__ = "Answer Relevancy"
        threshold = 0.7

        def measure(self, test_case, *args, **kwargs):
            self.score, self.reason, self.success = 1 / 3, "{REASON}", False

        def is_successful(self):
            return False

        async def a_measure(self, test_case, *args, **kwargs):
            self.measure(test_case)

    def test_refund():
        assert_test(LLMTestCase(input="refund", actual_output="Try next door."), [Relevancy()])
"""


def first_row_shows(run, texts):
    with chromium() as browser:
        page = browser.new_page()
        page.goto((run.out / "report.html").as_uri())
        for text in texts:
            expect(page.locator("summary.line").first).to_contain_text(text)


def test_promptfoo_tests_without_a_description_show_their_vars(project, env):  # noqa: F811
    suite = {
        "prompts": [PREAMBLE + "{{ policy }} When does a parcel reach {{ city }}?"],
        "providers": ["echo"],
        "defaultTest": {"vars": {"policy": "Shipping is free."}, "assert": [{"type": "contains", "value": "Oslo"}]},
        "tests": [{"vars": {"city": city}} for city in ("Oslo", "Lima")],
    }
    project.write("suite.yaml", suite)
    project.config({"evals": [{"id": "shop", "promptfoo": "suite.yaml"}]})
    run = project.run(env=env)
    assert "city: Lima" in Rendered(run.summary).text
    assert "city: Lima" in run.log
    assert "policy:" not in run.summary
    first_row_shows(run, ["city: Lima"])


def test_a_deepeval_failure_shows_its_metric_score_and_reason(project, env):  # noqa: F811
    project.write("test_shop.py", DEEPEVAL_TEST)
    project.config({"evals": [{"id": "shop", "pytest": "test_shop.py"}]})
    run = project.run(env=env)
    texts = ["Answer Relevancy of at least 0.7", "a score of 0.3333", REASON, "test_shop.py:19"]
    for text in texts:
        assert text in Rendered(run.summary).text
        assert text in run.log
    first_row_shows(run, texts)
