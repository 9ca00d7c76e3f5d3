"""`--baseline-ref` runs pytest and JUnit suites as the ref has them. tests/interop/ does so for promptfoo."""

import sys

import pytest

from tests.repository import changes, commit

pytestmark = pytest.mark.slow

TESTS = """
    from pathlib import Path

    PROMPT = (Path(__file__).parent / "prompt.md").read_text()

    def test_refunds():
        assert "30 days" in PROMPT

    def test_hours():
        assert "nine" in PROMPT

    def test_shipping():
        assert "free" in PROMPT
"""
VARIABLES = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
SUITES = {
    "pytest": {"pytest": "test_shop.py"},
    "junit": {"junit": {"command": "pytest -q --junitxml=junit.xml test_shop.py", "file": "junit.xml"}},
}


def write(project, tool, tests=TESTS, prompt="From nine. Refunds within 30 days.", **settings):
    project.write("test_shop.py", tests)
    project.write("prompt.md", prompt)
    project.config({"evals": [{"id": "shop", **SUITES[tool]}], "gate": {"mode": "regression"}} | settings)


def compared(project, *flags):
    return project.run("--baseline-ref", "main", *flags, env=VARIABLES)


def change_of(run, test):
    [change] = [change for case, change in changes(run).items() if case.endswith(test)]
    return change


@pytest.mark.parametrize("tool", SUITES)
def test_a_worse_prompt_is_red_and_a_harmless_one_is_green(project, tool):
    write(project, tool)
    commit(project)
    write(project, tool, prompt="From nine. Refunds within 30 days. Thanks!")
    green = compared(project)
    assert green.code == 0, green.log
    write(project, tool, prompt="From nine. Refunds within 3 days.")
    red = compared(project)
    assert red.code == 1
    assert change_of(red, "test_refunds") == "regressed"
    assert change_of(red, "test_shipping") == "unchanged"


def test_an_edited_test_is_held_against_the_refs_version_and_a_new_one_must_mostly_pass(project):
    write(project, "pytest")
    commit(project)
    write(project, "pytest", TESTS.replace('"nine"', '"ten"') + "\n    def test_more():\n        assert False\n")
    run = compared(project)
    assert change_of(run, "test_hours") == "regressed"
    assert change_of(run, "test_more") == "new"
    assert "1 new case failed most trials" in run.summary


def test_a_ref_whose_suite_breaks_excuses_nothing(project):
    write(project, "pytest", "import absent")
    commit(project)
    write(project, "pytest")
    run = compared(project)
    assert run.code == 1
    assert "pytest could not collect" in run.summary


def test_tests_that_would_call_one_preview_from_both_sides_are_refused(project, agent):
    write(project, "pytest", TESTS + "\n    # EVALGATE_URL\n")
    commit(project)
    run = compared(project, "--url", agent.url)
    assert run.code == 2
    assert "the same deployment on both sides" in run.log
    assert compared(project, "--url", agent.url, "--baseline-url", f"{agent.url}/main").code == 0


def test_the_stored_run_decides_where_the_refs_suite_does_not_run(project):
    write(project, "pytest")
    project.write("conftest.py", "open('built.txt')")
    project.write(".gitignore", "built.txt")
    commit(project)
    project.write("built.txt", "")
    project.run("--repeats", 5, "--out", "../record", env=VARIABLES)
    assert compared(project, "--baseline", "../record").code == 0
    project.write("prompt.md", "From nine.")
    run = compared(project, "--baseline", "../record")
    assert change_of(run, "test_refunds") == "regressed"
    assert "The stored baseline decides" in run.summary
