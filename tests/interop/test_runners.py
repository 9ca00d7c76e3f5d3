"""The reports of real runners give those runners' own counts, and say where a test failed."""

import shutil

import pytest

from tests.interop.parts import ROOT, installed

PASSED, FAILED, NOT_RUN, SKIPPED = "passed", "behavior_failure", "infrastructure_failure", "skipped"
JEST = "JEST_JUNIT_OUTPUT_FILE=out.xml jest --testMatch '**/*.jest.js' --reporters=jest-junit"
PLAYWRIGHT = "PLAYWRIGHT_JUNIT_OUTPUT_FILE=out.xml playwright test shop.playwright --reporter=junit --workers=1"
# Each runner's command and its own counts. It counts as failed both the wrong answers and the one test that raises.
RUNNERS = {
    "pytest": ("pytest shop_pytest.py --junitxml=out.xml", {PASSED: 2, FAILED: 2, NOT_RUN: 1, SKIPPED: 1}),
    "jest": (JEST, {PASSED: 2, FAILED: 1, NOT_RUN: 1, SKIPPED: 1}),
    "mocha": ("mocha shop.mocha.js -R xunit >out.xml", {PASSED: 2, FAILED: 1, NOT_RUN: 1, SKIPPED: 1}),
    "node": ("node --test --test-reporter=junit shop.node.js >out.xml", {PASSED: 2, FAILED: 1, NOT_RUN: 1, SKIPPED: 2}),
    "vitest": (
        "vitest run shop.vitest --reporter=junit --outputFile=out.xml",
        {PASSED: 2, FAILED: 1, NOT_RUN: 1, SKIPPED: 2},
    ),
    "playwright": (f"{PLAYWRIGHT} --retries=1", {PASSED: 3, FAILED: 1, NOT_RUN: 1, SKIPPED: 1}),
}
TRIALS = {"pytest": {"flaky": (1, 2), "fails_thrice": (0, 3)}, "playwright": {"flaky": (1, 2), "fails": (0, 2)}}


def prepare(project, runner):
    """Returns the variables for its runs."""
    shutil.copytree(ROOT / "tests/interop/suites/runners", project.folder, dirs_exist_ok=True)
    part = installed("suites" if runner == "vitest" else "runners")
    (project.folder / "node_modules").symlink_to(part / "node_modules")
    project.write("package.json", {})
    project.write("reply", "wrong")
    project.config({"evals": [{"id": "t", "junit": {"command": RUNNERS[runner][0], "file": "out.xml"}}]})
    return {"PATH": f"{part}/python/bin:{installed('suites')}/node/bin:/usr/bin:/bin", "HOME": str(project.folder)}


def place_of_failure(run):
    for attempt in run.attempts:
        if attempt["case"]["id"].endswith("fails"):
            return attempt["checks"][0]["id"]
    raise AssertionError(run.log)


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_runners_report_gives_its_own_counts(project, runner):
    env = prepare(project, runner)
    run = project.run(env=env)
    assert {kind: run.results["counts"][kind] for kind in RUNNERS[runner][1]} == RUNNERS[runner][1], run.log
    assert not any("~" in case for case in run.dispositions)
    for name, expected in TRIALS.get(runner, {}).items():
        [case] = [case for case in run.results["cases"] if case["id"].endswith(name)]
        assert (case["passes"], case["trials"]) == expected

    place = place_of_failure(run)
    assert place.startswith("junit@")
    if runner != "playwright":  # it takes the longest, and its traces are Node's
        project.write("reply", "down")
        assert place_of_failure(project.run(env=env)) != place


def test_the_tests_of_a_file_that_jest_cannot_load_could_not_run(project):
    env = prepare(project, "jest")
    project.write("shop.jest.js", "test('passes', () => {}); test('known', () => expect(1).toBe(2));")
    project.write("more.jest.js", "test('more', () => {});")
    assert project.run("--out", "base", env=env).results["counts"][PASSED] == 2
    project.write("more.jest.js", "require('absent'); test('more', () => {});")
    run = project.run("--baseline", "base", env=env)
    assert run.dispositions["t/more"] == NOT_RUN
    assert run.dispositions["t/Test suite failed to run::more.jest.js"] == NOT_RUN
    assert not run.results["suite_changes"]["removed"]


def test_a_custom_matcher_of_vitest_fails_a_test_and_a_thrown_error_does_not(project):
    env = prepare(project, "vitest")
    tests = """
        import { expect, test } from "vitest";
        expect.extend({ toBePolite: () => ({ pass: false, message: () => "it is rude" }) });
        const ask = () => { throw new Error("the model is down"); };
        test("rude", () => {
          expect("go away").toBePolite();
        });
        test("down", () => {
          expect(ask()).toBePolite();
        });
    """
    project.write("shop.vitest.test.mjs", tests)
    assert list(project.run(env=env).dispositions.values()) == [FAILED, NOT_RUN]
