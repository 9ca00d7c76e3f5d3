import pytest

from tests.interop import gsm8k

PUBLISHED = {"6b_finetuning": 286, "6b_verification": 515, "175b_finetuning": 458, "175b_verification": 742}


@pytest.mark.parametrize(("model", "correct"), PUBLISHED.items())
def test_the_gate_gives_the_published_labels(project, model, correct):
    project.config(gsm8k.config("{min_pass_rate: 0.5}"))
    with gsm8k.replay(model) as agent:
        run = project.process("run", "--url", agent.url)

    assert run.results["counts"] == {
        "passed": correct,
        "behavior_failure": 1319 - correct,
        "infrastructure_failure": 0,
        "skipped": 0,
    }
    assert run.code == (0 if model == "175b_verification" else 1)
    passed = {each["turns"][0]["message"] for each in run.attempts if each["disposition"] == "passed"}
    assert passed == {row["question"] for row in gsm8k.rows() if row[model]["is_correct"]}


@pytest.mark.parametrize(("model", "correct"), PUBLISHED.items())
def test_recorded_answers_give_them_too(project, model, correct):
    project.config(gsm8k.config() + f"    target: {{protocol: recorded, reply: {model}.solution}}\n")
    counts = project.process("run").results["counts"]
    assert (counts["passed"], counts["behavior_failure"]) == (correct, 1319 - correct)
