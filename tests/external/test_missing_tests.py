"""Tests that the base branch grades, and that a change to the app alone skips or hides."""

import pytest

from tests.external.test_pytest import ENV
from tests.repository import commit

pytestmark = pytest.mark.slow

REGRESSION = {"gate": {"mode": "regression"}}
JUNIT = {"junit": {"command": "pytest -q --junitxml=out.xml", "file": "out.xml"}}
SKIPS = """
    import app, pytest
    def test_passes(): pass
    def test_deleted(): pass
    def test_put_off(): pass
    def test_never_runs(): pytest.skip("no key")
    @pytest.mark.xfail(reason="known")
    def test_marked(): assert app.READY
    @pytest.mark.skipif(not app.READY, reason="not ready")
    def test_by_mark(): pass
    def test_by_call():
        if not app.READY: pytest.skip("no answer")
    def test_gives_up():
        if not app.READY: pytest.xfail("unsure")
"""
HIDDEN = """
    import app
    def test_passes(): pass
    def test_deleted(): pass
    if app.READY:
        def test_function(): pass
        class TestClass:
            def test_method(self): pass
    if app.READY is None:
        def test_never_defined(): pass
"""


def prepare(project, suite, tests):
    project.write("app.py", "READY = True")
    project.write("test_a.py", tests)
    project.config({"evals": [{"id": "q", **suite}], **REGRESSION})
    commit(project)


def compared(project):
    return project.run("--baseline-ref", "main", env=ENV | {"PYTHONDONTWRITEBYTECODE": "1"})


def lost(run):
    return {case.rpartition("::")[2] for case, kind in run.dispositions.items() if kind == "infrastructure_failure"}


@pytest.mark.parametrize("suite", [{"pytest": "."}, JUNIT], ids=["pytest", "junit"])
def test_a_test_that_only_the_pull_request_skips_could_not_run(project, suite):
    prepare(project, suite, SKIPS)
    edited = SKIPS.replace("def test_deleted(): pass", "")
    project.write("test_a.py", edited.replace("def test_put_off(): pass", "def test_put_off(): pytest.skip('later')"))
    assert compared(project).code == 0

    project.write("test_a.py", edited)
    project.write("app.py", "READY = False")
    run = compared(project)
    assert run.code == 3
    assert lost(run) == {"test_by_mark", "test_by_call", "test_gives_up"}


def test_a_test_that_a_condition_hides_could_not_run(project):
    ignoring = "import app\ncollect_ignore = []\nif not app.READY: collect_ignore.append('test_b.py')\n"
    project.write("conftest.py", ignoring)
    project.write("test_b.py", "def test_ignored(): pass")
    project.write("test_c.py", "def test_ignored_on_purpose(): pass")
    prepare(project, {"pytest": "."}, HIDDEN)
    project.write("test_a.py", HIDDEN.replace("def test_deleted(): pass", ""))
    project.write("conftest.py", ignoring + "collect_ignore += ['test_c.py']")
    assert compared(project).code == 0

    project.write("app.py", "READY = False")
    run = compared(project)
    assert run.code == 3
    assert lost(run) == {"test_function", "test_method", "test_ignored"}
