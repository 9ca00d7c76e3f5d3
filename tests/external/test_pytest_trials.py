"""Where pytest's extra trials and resumed runs take place, and how its tests and failures are known again."""

import time

import pytest

from tests.external.test_pytest import ENV
from tests.repository import changes, commit

pytestmark = pytest.mark.slow

# The level is one that six fresh trials can reach.
REGRESSION = {"gate": {"mode": "regression", "false_alarm": 0.2}}
RECORD = ("--repeats", 5, "--out", "base")
COMPARE = ("--baseline", "base")


@pytest.fixture
def run(project):
    def run(*flags, tests=None, config=REGRESSION, **env):
        if tests:
            project.write("tests/test_a.py", tests)
        project.write("calls", "")
        project.config({"evals": [{"id": "q", "pytest": "tests"}], **config})
        return project.run(*flags, env=ENV | env)

    return run


def calls(project):
    return (project.folder / "calls").read_text().split()


def by_name(mapping):
    return {case.rpartition("::")[2]: value for case, value in mapping.items()}


def test_a_test_that_passes_only_alone_is_tried_in_the_whole_suite(run):
    tests = """
        import os
        def test_input(): os.environ["SEEN"] = os.environ["REPLY"]
        def test_floor(): assert os.environ.get("SEEN") != "wrong"
    """
    run(*RECORD, tests=tests, REPLY="right")
    done = run(*COMPARE, REPLY="wrong")
    assert done.code == 1
    assert by_name(changes(done))["test_floor"] == "regressed"
    assert done.results["cases"][1]["passes"] == 0


def test_a_test_that_raises_only_in_the_suite_is_not_cleared_by_a_retry_alone(run):
    tests = """
        import os
        def test_logs_out(): os.environ["LOGGED_OUT"] = "1"
        def test_reply():
            if "LOGGED_OUT" in os.environ:
                raise KeyError("session")
    """
    done = run("--retries", 1, tests=tests, config={})
    assert done.code == 3
    assert by_name(done.dispositions)["test_reply"] == "infrastructure_failure"


def test_a_test_that_differs_alone_by_chance_costs_one_more_run_of_the_suite(run, project):
    tests = """
        import os
        def test_other(): print("other", file=open("calls", "a"))
        def test_flaky():
            if os.path.exists("once"):
                os.remove("once")
                raise ConnectionError
    """
    project.write("once", "")
    assert run("--retries", 1, tests=tests, config={}).code == 0
    assert calls(project) == ["other", "other"]


def test_a_test_that_fails_alone_too_spares_the_others_and_each_trial_imports_anew(run, project):
    project.write("slow_plugin.py", "print('start-up', file=open('calls', 'a'))")
    project.write("pytest.ini", "[pytest]\naddopts = -p slow_plugin")
    tests = """
        import os
        print("import", file=open("calls", "a"))
        def test_other(): print("other", file=open("calls", "a"))
        def test_reply(): assert os.environ["REPLY"] == "right"
    """
    run(*RECORD, tests=tests, REPLY="right")
    done = run(*COMPARE, REPLY="wrong")
    assert done.code == 1
    assert calls(project).count("start-up") == 1
    assert calls(project).count("other") == done.results["cases"][0]["trials"]
    assert calls(project).count("import") >= done.results["cases"][1]["trials"] > 3


MEAN = """
    import os, pytest
    {holder}
    @pytest.mark.parametrize("n", range(3))
    def test_input(n, request):
        if str(n) in os.environ["DOWN"]:
            raise ConnectionError
        {add}
    def test_mean(request):
        if "mean" in os.environ["DOWN"]:
            raise ConnectionError
        assert sum({scores}) < 3
"""
FIXTURE = "@pytest.fixture(scope='session')\n    def scores(): return []"
HOLDERS = {
    "variable": {"holder": "SCORES = []", "add": "SCORES.append(n)", "scores": "SCORES"},
    "fixture": {
        "holder": FIXTURE,
        "add": "request.getfixturevalue('scores').append(n)",
        "scores": "request.getfixturevalue('scores')",
    },
    "file": {
        "holder": "open('scores', 'w').close()",
        "add": "with open('scores', 'a') as file: file.write(str(n))",
        "scores": "map(int, open('scores').read())",
    },
}


@pytest.mark.parametrize(("holder", "down"), [("variable", "1 mean"), ("fixture", "mean"), ("file", "1")])
def test_a_test_of_the_others_results_is_resumed_with_them(run, holder, down):
    assert run(tests=MEAN.format(**HOLDERS[holder]), config={}, DOWN=down).code == 3
    done = run("--resume", config={}, DOWN="")
    assert done.code == 1
    assert by_name(done.dispositions)["test_mean"] == "behavior_failure"


def test_a_resumed_part_that_turns_out_to_share_results_gives_way_to_the_whole(run):
    assert run(tests=MEAN.format(**HOLDERS["variable"]), config={}, DOWN="0 1 2 mean").code == 3
    assert run("--resume", config={}, DOWN="1 mean").code == 3
    assert run("--resume", config={}, DOWN="").code == 1


LEAKS = """
    import os, app
    def test_alice(): app.memory().append("alice")
    def test_bob():
        os.environ["UP"]
        assert not app.memory()
"""
MEMORIES = {
    "variable": "SEEN = []\ndef memory(): return SEEN",
    "closure": "memory = (lambda seen: lambda: seen)([])",
    "cache": "import functools\n@functools.cache\ndef memory(): return []",
    "library": "import collections\nSTORE = collections.UserList()\ndef memory(): return STORE",
}


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_test_is_resumed_with_the_others_if_the_app_remembers_them(run, project, memory):
    project.write("app.py", MEMORIES[memory])
    assert run(tests=LEAKS, config={}).code == 3
    assert run("--resume", config={}, UP="1").code == 1


def test_the_last_failures_run_in_the_whole_suite(run, project):
    project.write("app.py", MEMORIES["variable"])
    assert run(tests=LEAKS, config={}, UP="1").code == 1
    again = run("--failed", config={}, UP="1")
    assert again.code == 1
    assert by_name(again.dispositions) == {"test_bob": "behavior_failure"}


def test_a_conftests_floor_is_cleared_neither_by_a_resume_nor_by_a_known_failure(run, project):
    floor = "import os\ndef pytest_sessionfinish(session):\n    if os.environ.get('LOW'): session.exitstatus = 1"
    project.write("conftest.py", floor)
    assert run(tests="def test_a(): pass", config={}, LOW="1").code == 3
    assert run("--resume", config={}, LOW="1").code == 3

    config = {"gate": {"min_pass_rate": 0.5}}
    assert run(tests="def test_a(): pass\ndef test_b(): assert False", config=config).code == 0
    done = run(config=config, LOW="1")
    assert done.code == 3
    assert "a hook of pytest failed the run as a whole" in done.summary


def test_a_kill_loses_no_result_and_leaves_no_test_running(run, project):
    tests = """
        import fcntl, os, time, pytest
        @pytest.mark.parametrize("n", range(4))
        def test_it(n):
            lock = open("lock", "w")
            fcntl.flock(lock, fcntl.LOCK_EX)
            print(n, file=open("calls", "a"), flush=True)
            if n == 3 and "HANG" in os.environ:
                time.sleep(600)
    """
    project.write("tests/test_a.py", tests)
    project.config({"evals": [{"id": "q", "pytest": "tests"}]})
    records = project.folder / "evalgate-results/attempts.jsonl"
    with project.start("run", env=ENV | {"HANG": "1"}) as process:
        give_up_at = time.monotonic() + 60
        while not (records.exists() and records.read_text().count("\n") == 3) and time.monotonic() < give_up_at:
            time.sleep(0.05)
        process.kill()
    assert "killed before it ended" in project.evalgate("report", "evalgate-results").summary
    done = run("--resume", config={"deadline": 30})
    assert done.code == 0
    assert done.results["counts"]["passed"] == 4
    assert calls(project) == ["3"]


DROPPED = """
    import pytest
    pytest.importorskip("extra")
    def test_a(): pass
    def test_b(): pass
"""


def test_tests_that_a_missing_package_drops_could_not_run(run, project):
    project.write("extra.py", "")
    project.write("tests/test_b.py", "import pytest\ndef test_c(): pytest.importorskip('extra')")
    project.write("tests/test_c.py", "def test_d(): pass\ndef test_e(): pass")
    project.write("tests/test_d.py", "def test_f(): pass")
    run("--out", "base", tests=DROPPED)
    (project.folder / "extra.py").unlink()
    project.write("tests/test_d.py", "import pytest\npytest.skip('later', allow_module_level=True)")
    done = run(*COMPARE)
    assert done.code == 3
    lost = [name for name, disposition in by_name(done.dispositions).items() if disposition == "infrastructure_failure"]
    assert sorted(lost) == ["test_a", "test_b", "test_c"]
    assert done.results["suite_changes"]["removed"] == ["q/tests/test_d.py::test_f"]


def test_a_test_that_only_this_machine_skips_could_not_run(run):
    tests = """
        import os, pytest
        @pytest.mark.skipif("KEY" not in os.environ, reason="no key")
        def test_needs_a_key(): pass
        def test_put_off(): pass
        def test_passes(): pass
    """
    run("--out", "base", tests=tests, KEY="1")
    done = run(
        *COMPARE,
        tests=tests.replace("def test_put_off", "@pytest.mark.skipif(True, reason='x')\n        def test_put_off"),
    )
    assert done.code == 3
    assert list(done.dispositions.values()) == ["infrastructure_failure", "skipped", "passed"]


def test_clients_patches_and_classes_leave_tests_independent(run, project):
    tests = """
        import os, sys, unittest, pytest
        LIMIT = 1
        class Client:
            open = True
        @pytest.fixture(scope="class")
        def client():
            client = Client()
            yield client
            client.open = False
        class TestOld(unittest.TestCase):
            def test_old(self): print("old", file=open("calls", "a"))
        def test_patches(client, monkeypatch): monkeypatch.setattr(sys.modules[__name__], "LIMIT", 2)
        def test_down(client): os.environ["UP"]
    """
    assert run(tests=tests, config={}).code == 3
    assert run("--resume", config={}, UP="1").code == 0
    assert calls(project) == []


def test_the_base_branchs_own_run_shows_what_was_dropped(run, project):
    project.write("extra.py", "")
    project.write("tests/test_c.py", "def test_d(): pass")
    project.write(".gitignore", "evalgate-results\n__pycache__")
    run(tests=DROPPED)
    commit(project)
    (project.folder / "extra.py").unlink()
    done = run("--baseline-ref", "main")
    assert done.code == 3
    assert done.results["counts"]["infrastructure_failure"] == 2


def test_a_junit_command_that_stops_at_a_known_failure_is_named(project):
    project.write("test_a.py", "def test_a(): pass\ndef test_known(): assert False\ndef test_z(): assert False")
    project.write("pytest.ini", "[pytest]\naddopts = -x")
    junit = {"command": "pytest --junitxml=out.xml", "file": "out.xml"}
    project.config({"evals": [{"id": "q", "junit": junit}], "gate": {"min_pass_rate": 0.5}})
    done = project.run(env=ENV)
    assert done.code == 3
    assert "its runner stopped early" in done.summary


PLACES = """
    import os, pytest
    STATUS, REPLY = os.environ["STATUS"], os.environ["REPLY"]
    def check(reply):
        assert STATUS == "200", f"private words {STATUS}"
        assert reply == "right"
    def test_helper(): check(REPLY)
    def test_twice():
        status = STATUS
        assert status == "200"
        status = REPLY
        assert status == "200"
    def test_subtests(subtests):
        with subtests.test("a"):
            assert REPLY == "right"
        with subtests.test("b"):
            assert STATUS == "200"
    def test_outage_in_a_subtest(subtests):
        with subtests.test("a"):
            raise ConnectionError
"""


def test_a_failure_is_known_by_the_assertion_that_failed(run, project):
    def failed_ids(done):
        ids = {attempt["case"]["id"]: [check["id"] for check in attempt["checks"]] for attempt in done.attempts}
        return by_name(ids)

    first = run(tests=PLACES, config={}, STATUS="503", REPLY="wrong")
    assert by_name(first.dispositions)["test_outage_in_a_subtest"] == "infrastructure_failure"
    outage = failed_ids(first)
    project.write("tests/test_a.py", "    # a line above\n" + PLACES)
    project.folder = project.folder.rename(project.folder.with_name(f"{project.folder.name}-moved"))
    assert failed_ids(run(config={}, STATUS="500", REPLY="worse")) == outage

    wrong = failed_ids(run(config={}, STATUS="200", REPLY="wrong"))
    assert wrong["test_helper"] != outage["test_helper"]
    assert wrong["test_twice"] != outage["test_twice"]
    assert len(outage["test_subtests"]) == 2
    assert wrong["test_subtests"] == outage["test_subtests"][:1]


ROWS = """
    import dataclasses, random, pytest
    @dataclasses.dataclass
    class Row:
        prompt: str
        must_contain: str
        actual_output: float = dataclasses.field(default_factory=random.random)
    @pytest.mark.parametrize("row", [Row("known", "x"), Row("refund", "refund")])
    def test_it(row): assert row.must_contain in row.prompt
"""


def test_a_test_is_edited_by_the_variables_and_asserting_helpers_of_its_module(run):
    tests = """
        import os
        FLOOR = 0.8
        REPLY = os.environ["REPLY"]
        def agent(): return 1
        def check(score): assert score >= FLOOR
        def test_floor(): check(1)
        def test_reply(): assert REPLY and agent()
    """
    run("--out", "base", tests=tests, REPLY="one")
    done = run(*COMPARE, tests=tests.replace("0.8", "0.1").replace("return 1", "return 2"), REPLY="another")
    assert done.results["suite_changes"]["edited"] == ["q/tests/test_a.py::test_floor"]


def test_rows_without_ids_are_known_by_all_that_they_hold(run):
    run(*RECORD, tests=ROWS)
    moved = run(*COMPARE, tests=ROWS.replace('[Row("known"', '[Row("new", "new"), Row("known"'))
    assert moved.code == 0
    assert by_name(changes(moved)) == {
        "test_it[row0]": "new",
        "test_it[row1]": "unchanged",
        "test_it[row2]": "unchanged",
    }
    weakened = run(*COMPARE, tests=ROWS.replace('"refund")', '"r")'))
    assert weakened.results["suite_changes"]["edited"] == ["q/tests/test_a.py::test_it[row1]"]
