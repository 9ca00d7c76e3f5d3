"""`--resume` keeps no answer that other code gave."""

import pytest

from tests.repository import FUNCTION, commit, git
from tests.suites import one

pytestmark = pytest.mark.slow

APP = "import policy\ndef answer(message):\n    print(message, file=open('calls.txt', 'a'))\n    return policy.TEXT"


@pytest.fixture(autouse=True)
def shop(project):
    project.write("app.py", APP)
    project.write("policy.py", "TEXT = 'broken'")
    project.write("README.md", "one")
    project.config({"target": FUNCTION, "evals": [one()]})


def test_answers_of_a_dirty_tree_are_not_kept_for_the_commit(project):
    commit(project)
    project.write("policy.py", "TEXT = str(2 + 2)")
    assert project.run().code == 0
    git(project, "checkout", "policy.py")
    resumed = project.run("--resume")
    assert resumed.code == 2
    assert "other code (`policy.py` changed" in resumed.log

    project.write("policy.py", "TEXT = str(2 + 2)")
    assert project.run("--resume").code == 0
    assert (project.folder / "calls.txt").read_text() == "4\n"


@pytest.mark.parametrize("under_git", [True, False])
def test_a_file_that_git_does_not_track_counts_too(project, under_git):
    project.write("policy.py", "TEXT = open('prompt.txt').read()")
    if under_git:
        commit(project)
    project.write("prompt.txt", "4")
    assert project.run().code == 0
    project.write("prompt.txt", "5")
    assert project.run("--resume").code == 2


def test_outputs_settings_and_ignored_paths_do_not_count(project):
    commit(project)
    project.run()
    project.write("README.md", "two")
    project.config({"target": FUNCTION, "evals": [one()], "max_calls": 9, "ignore_paths": ["*.md"]})
    assert project.run("--resume").code == 1
    assert project.run("--resume").code == 1
