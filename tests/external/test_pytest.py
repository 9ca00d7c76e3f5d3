"""The real pytest, with our plugin."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ENV = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
EVERY_KIND = """
    import unittest
    import pytest
    import app

    @pytest.fixture
    def broken():
        assert False

    @pytest.fixture
    def untidy():
        yield
        raise OSError

    def test_passes(record_property):
        for name, value in {"quality": 4, "note": "text", "ok": True, "total_tokens": 12, "odd": float("nan")}.items():
            record_property(name, value)

    def test_fails(): assert app.ANSWER == 5
    def test_fails_by_call(): pytest.fail("no")
    def test_fails_in_a_group(): raise ExceptionGroup("tasks", [OSError(), AssertionError()])
    def test_fails_and_then_breaks(untidy): assert False
    @pytest.mark.xfail(strict=True)
    def test_fails_to_fail(): pass
    def test_raises(): raise ConnectionError("the model is down")
    def test_raises_in_a_fixture(broken): pass
    def test_raises_afterwards(untidy): pass
    def test_skips(): pytest.skip("no key")
    @pytest.mark.xfail
    def test_skips_as_expected(): assert False

    class TestOld(unittest.TestCase):
        def test_fails_in_a_subtest(self):
            for number in (1, 2):
                with self.subTest(number):
                    self.assertEqual(number, 2)
"""
COUNTED = """
    import os, pytest

    @pytest.mark.parametrize("name", ["a", "ab", "c"])
    def test_it(name):
        print(name, file=open("calls", "a"))
        if name == os.environ.get("DIES"):
            os._exit(0)
        assert name != os.environ.get("FAILS")
"""


@pytest.fixture
def run(project):
    def run(*flags, tests=None, arguments="tests", config=(), **env):
        if tests:
            project.write("tests/test_a.py", tests)
        project.write("calls", "")
        project.config({"evals": [{"id": "q", "pytest": arguments}], "retries": 0, **dict(config)})
        return project.run(*flags, env=ENV | env)

    return run


def calls(project):
    return (project.folder / "calls").read_text().split()


def test_only_a_failed_assertion_is_behaviour(run, project):
    project.write("app.py", "ANSWER = 4")
    project.write("pytest.ini", "[pytest]\naddopts = -x")
    project.write("tests/test_skips.py", "import pytest\npytest.importorskip('absent')")
    done = run(tests=EVERY_KIND)
    kinds = {"passes": "passed", "fails": "behavior_failure", "raises": "infrastructure_failure", "skips": "skipped"}
    assert len(done.dispositions) == 13
    for case, disposition in done.dispositions.items():
        assert disposition == next(kinds[word] for word in kinds if f"test_{word}" in case), case
    first = done.attempts[0]
    assert first["case"]["id"] == "q/tests/test_a.py::test_passes"
    assert ({check["name"]: check["score"] for check in first["checks"]}) == {"pytest": None, "quality": 4}
    assert first["turns"][0]["usage"]["input_tokens"] == 12
    for said in ("assert 4 == 5", "the test raised ConnectionError", "the model is down", "a fixture raised OSError"):
        assert said in done.summary


def test_a_test_that_never_reported_could_not_run_and_resume_runs_only_the_rest(run, project):
    done = run(tests=COUNTED, DIES="ab", config={"gate": {"max_infrastructure_rate": 1}})
    assert done.code == 3
    assert list(done.dispositions.values()) == ["passed", *["infrastructure_failure"] * 2]
    assert "pytest exited with code 0, and 2 tests never reported" in done.log
    assert run("--resume", config={"gate": {"max_infrastructure_rate": 1}}).code == 0
    assert calls(project) == ["ab", "c"]


def test_a_test_is_edited_by_its_code_and_not_by_a_comment_or_another_row(run):
    run("--out", "base", tests=COUNTED + "    def test_b(): pass")
    edited = COUNTED.replace('"c"]', '"c", "d"]').replace("        if ", "        # why\n\n        if ")
    done = run("--baseline", "base", tests=edited + "    def test_b(): assert 1")
    assert done.results["suite_changes"]["edited"] == ["q/tests/test_a.py::test_b"]


def test_a_filter_spares_the_other_tests(run, project):
    done = run("--filter", "q/tests/test_a.py::test_it[a]", "--repeats", 2, tests=COUNTED, arguments="tests -k 'not c'")
    assert done.code == 0
    assert calls(project) == ["a", "a"]


@pytest.mark.parametrize(
    ("tests", "arguments", "said"),
    [
        ("import absent", "tests --continue-on-collection-errors", "No module named 'absent'"),
        ("# nothing", "tests", "pytest found no test"),
        (COUNTED, "tests --absent", "unrecognized arguments: --absent"),
    ],
)
def test_a_suite_that_does_not_collect_is_inconclusive(run, tests, arguments, said):
    done = run(tests=tests, arguments=arguments)
    assert done.code == 3
    assert said in done.log


def test_a_missing_path_or_tool_is_named_before_anything_runs(run, project, runner):
    assert "Did you mean `tests`?" in run(tests=COUNTED, arguments="test").log
    assert "needs `pytest`, which is neither in `node_modules/.bin` nor on PATH" in run(PATH="/absent").log
    assert "org/evalgate/host@v1" in runner.run(env={"PATH": "/absent"}).log


def test_a_run_that_pytest_itself_fails_is_not_green(run, project):
    project.write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1")
    done = run(tests=COUNTED)
    assert done.code == 3
    assert "though no test failed" in done.log


def test_an_object_is_defined_by_what_it_asks_and_not_by_what_it_was_answered(run):
    tests = """
        import pytest, types
        rows = [("a", "x"), ("a", "y"), ("b", "x")]
        @pytest.mark.parametrize("case", [types.SimpleNamespace(input=q, actual_output=a) for q, a in rows])
        def test_it(case): pass
    """
    first, same, other = run(tests=tests).manifest["evals"][0]["cases"].values()
    assert first == same != other
