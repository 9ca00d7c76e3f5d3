"""Each suite runs where its team runs it."""

import pytest

from tests.external.test_promptfoo import STAND_IN, entry
from tests.external.test_pytest import ENV
from tests.repository import changes, commit

REPORT = '<testsuite><testcase name="a">{}</testcase></testsuite>'


def in_folder(project, **tool):
    project.config({"evals": [{"id": "t", "working_directory": "apps/bot", **tool}]})


def test_a_failure_and_a_crash_name_the_folder(project):
    in_folder(project, junit={"command": "cp given.xml out.xml", "file": "out.xml"})
    given = project.write("apps/bot/given.xml", REPORT.format(""))
    assert "It ran in" not in project.run().log
    given.write_text(REPORT.format("<failure/>"))
    assert f"It ran in `{given.parent}`" in project.run().log
    given.unlink()
    assert f"It ran in `{given.parent}`" in project.run().summary


def test_a_folder_that_does_not_exist_is_refused(project):
    in_folder(project, pytest="tests")
    assert "`working_directory` is no folder" in project.run().log


@pytest.mark.slow
def test_the_base_branch_runs_in_its_own_copy_of_the_folder(project):
    in_folder(project, pytest="tests")
    project.write("apps/bot/tests/test_a.py", "def test_a(): assert open('reply').read() == 'right'")
    project.write("apps/bot/reply", "right")
    project.write(".gitignore", "evalgate-results\n__pycache__")
    commit(project)
    project.write("apps/bot/reply", "wrong")
    assert changes(project.run("--baseline-ref", "main", env=ENV)) == {"t/tests/test_a.py::test_a": "regressed"}


@pytest.mark.parametrize(("env_file", "folder"), [(".env", "."), ("apps/bot/.env", "apps/bot")])
def test_a_promptfoo_config_runs_in_the_current_folder_or_in_a_project_further_down(project, env_file, folder):
    project.write("node_modules/.bin/promptfoo", STAND_IN).chmod(0o755)
    project.write("apps/bot/evals/promptfooconfig.yaml", {})
    project.write(env_file, "")
    project.write(f"{folder}/.given", {"results": {"version": 3, "results": [entry()]}})
    assert project.run("--config", "apps/bot/evals/promptfooconfig.yaml").code == 0
