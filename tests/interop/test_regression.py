"""The regression gate in whole processes: on the reference agent, and on GSM8K's published answers."""

import random
import subprocess
import sys

import pytest
from scipy import stats

from benchmarks.regression import CHANGES, Scenario, simulate, usual
from tests.interop import gsm8k
from tests.interop.parts import shared

CASES, RUNS, SIMULATED = 40, 6, 100
KINDS = ("live", "stored")


@pytest.fixture
def reference_agent():
    with subprocess.Popen([sys.executable, shared("bench/agent.py")], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", ["none", "one steady case falls to 0%", "every case × 0.9"])
def test_whole_runs_agree_with_the_simulation(project, reference_agent, kind, change):
    before = usual(CASES, random.Random(1))
    pairs = enumerate(zip(before, CHANGES[change](before), strict=True))
    project.write("rows.jsonl", [{"id": index, "input": f"pair {old} {new} ok"} for index, (old, new) in pairs])
    project.config(
        {"evals": [{"id": "e", "dataset": "rows.jsonl", "assert": [{"equals": "ok"}]}], "gate": {"mode": "regression"}}
    )
    base, red, named, calls = f"{reference_agent}/baseline", 0, 0, []
    for _ in range(RUNS):
        if kind == "stored":
            project.run("--url", base, "--repeats", 5, "--out", "base")
        baseline = ("--baseline", "base") if kind == "stored" else ("--baseline-url", base)
        run = project.process("run", "--url", reference_agent, *baseline)
        assert run.code in (0, 1), run.log
        assert "Traceback" not in run.log  # a crash exits 1, too
        red += run.code
        named += run.results["cases"][0]["change"] == "regressed"
        calls.append(len(run.attempts))

    scenario = Scenario(kind, change, CASES, suite=lambda *_: before)
    simulated = [simulate(scenario, 1, seed) for seed in range(SIMULATED)]
    simulated_red, simulated_named = (sum(getattr(each, name) for each in simulated) for name in ("red", "named"))
    simulated_calls = [each.calls for each in simulated]
    print(
        f"{kind}, {change}: red {red} of {RUNS} against {simulated_red / SIMULATED:.0%}, "
        f"calls a case {sum(calls) / RUNS / CASES:.2f} against {sum(simulated_calls) / SIMULATED / CASES:.2f}"
    )
    # Concurrency reorders the agent's draws, so the 18 comparisons are tests at a level that chance does not reach.
    for real, modelled in ((red, simulated_red), (named, simulated_named)):
        assert stats.fisher_exact([[real, RUNS - real], [modelled, SIMULATED - modelled]]).pvalue > 1e-4
    assert stats.mannwhitneyu(calls, simulated_calls).pvalue > 1e-4


def compare(project, before, after, kind):
    project.config(gsm8k.config("{mode: regression}"))
    with gsm8k.replay(before) as base, gsm8k.replay(after) as head:
        if kind == "stored":
            project.run("--url", base.url, "--out", "base")  # a replay says the same every time
        baseline = ("--baseline", "base") if kind == "stored" else ("--baseline-url", base.url)
        return project.process("run", "--url", head.url, *baseline)


@pytest.mark.parametrize("kind", KINDS)
def test_gsm8k_from_a_better_model_to_a_worse_one_is_red(project, kind):
    run = compare(project, "6b_verification", "175b_finetuning", kind)
    (suite,) = run.results["comparison"]["suites"]
    assert (run.code, suite["lost"], suite["gained"]) == (1, 209, 152)
    if kind == "live":
        assert suite["change"] == "regressed"
        for text in (run.summary, run.log, run.file("report.html")):
            assert "39% of trials passed on the baseline, 34.7% now" in text
    else:  # one stored trial excuses nothing, so the run is red before the suite's fall is confirmed
        assert sum(case.get("must_pass") == "thin" and not case["passes"] for case in run.results["cases"]) == 209
    assert run.results["comparison"]["extra_trials"] <= 1500
    assert sum(each["trial"] > 1 for each in run.attempts) == run.results["comparison"]["extra_trials"]
    lost = [case for case in run.results["cases"] if case["baseline"]["passes"] and not case["passes"]]
    assert (len(lost), any(case["excused"] for case in lost)) == (209, False)
    print(f"{kind}: {run.results['comparison']['extra_trials']} extra calls")
    shift = run.results["comparison"]["shifts"][0]
    assert (shift["baseline"], shift["head"]) == pytest.approx((515 / 1319, 458 / 1319))
    differences = [-1] * 209 + [1] * 152 + [0] * 958
    assert shift["interval"] == pytest.approx(stats.ttest_1samp(differences, 0).confidence_interval(), abs=2e-4)
    assert 2 * suite["p_value"] == pytest.approx(stats.binomtest(209, 361).pvalue, rel=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_gsm8k_from_a_model_to_itself_is_green(project, kind):
    run = compare(project, "6b_verification", "6b_verification", kind)
    assert (run.code, run.results["counts"]["passed"]) == (0, 515)
    assert run.results["comparison"]["changes"] == {"unchanged": 1319}
