"""A live baseline excuses a failure only where it is the base branch as that really is."""

import shutil
import subprocess

import pytest

from tests.baseline.shop import CASES, Shop, evals, first
from tests.fakes.agent import completion
from tests.outputs import assert_outputs_agree
from tests.project import Project
from tests.repository import FUNCTION, changes, commit, git

pytestmark = pytest.mark.slow

WORKFLOW = ".github/workflows/evals.yml"


@pytest.fixture
def shop(project):
    return Shop(project)


def top_of(run):
    return run.summary.partition("|")[0]


def test_other_dependency_files_with_no_install_excuse_nothing(shop, project):
    project.write("requirements.txt", "model==1")
    shop.commit()
    project.write("requirements.txt", "model==2")
    assert shop.compare().code == 0
    run = shop.compare(BROKEN=first(1))
    assert run.code == 1
    assert "`requirements.txt` changed" in top_of(run)
    assert "Set `install`" in top_of(run)
    assert shop.baseline_calls == []
    assert_outputs_agree(run)


@pytest.mark.parametrize("install", [None, "exit 7"])
def test_the_stored_baseline_then_decides(shop, project, install):
    shop.config(install=install)
    shop.breaks("q9")
    project.write("package.json", "{}")
    shop.commit()
    shop.record()
    project.write("package.json", "{ }")
    assert shop.compare().code == 0
    run = shop.compare(BROKEN="q0")
    assert run.code == 1
    assert changes(run)["q0"] == "regressed"
    assert run.results["comparison"]["baseline"]["kind"] == "stored"
    assert "The stored baseline decides" in run.summary
    assert_outputs_agree(run)
    before = run.file("report.html")
    assert project.evalgate("report", "evalgate-results").file("report.html") == before


def test_a_failing_install_is_named_and_a_resume_tries_it_again(shop, project):
    shop.config(install='echo "no such package"; test -e "$CALLS.ready"')
    shop.breaks("q9")
    shop.commit()
    run = shop.compare()
    assert run.code == 1
    assert "its `install` exited with code 1" in top_of(run)
    assert "no such package" in run.log
    shop.calls.with_suffix(".ready").touch()
    assert shop.compare("--resume").code == 0


def test_the_refs_own_install_runs_once_in_its_tree_and_only_after_a_failure(shop, project):
    shop.config(install='echo installed >> "$CALLS"; mkdir index && touch index/a')
    shop.commit()
    shop.config(install="exit 1")
    project.write("index/a", "")
    shop.compare(NEEDS="index/a")
    assert shop.baseline_calls == []
    shop.breaks(first(9))
    run = shop.compare(NEEDS="index/a")
    assert changes(run)["q0"] == "regressed"
    assert shop.baseline_calls.count("installed") == 1


def test_a_watched_figure_is_not_passed_over_for_want_of_a_baseline(shop):
    shop.config(install="exit 1", gate={"mode": "regression", "watch": {"avg_latency_seconds": 9}})
    shop.commit()
    run = shop.compare()
    assert run.code == 3
    assert "no figure could be watched" in top_of(run)


def test_a_base_that_fails_most_cases_and_lacks_an_ignored_file_excuses_nothing(shop, project):
    shop.commit()
    project.write("index/a", "")
    shop.breaks(first(9))
    run = shop.compare(NEEDS="index/a", NEEDED_BY=first(9))
    assert run.code == 1
    assert "lacks files that the work tree has: `index`" in top_of(run)


@pytest.mark.parametrize("has_record", [False, True])
def test_a_suite_that_really_fails_most_cases_is_believed(shop, project, has_record):
    shop.breaks(first(7))
    shop.commit()
    for name in (".env", ".venv/pyvenv.cfg", "__pycache__/a.pyc", *(["index/a"] if has_record else [])):
        project.write(name, "")
    if has_record:
        shop.record()
    project.write("policy.py", (project.folder / "policy.py").read_text() + "\n# harmless")
    assert shop.compare().code == 0


def test_the_very_tree_under_test_does_not_excuse_most_of_its_cases(shop):
    shop.breaks(first(9))
    shop.commit()
    run = shop.compare()
    assert run.code == 1
    assert "the very tree under test" in top_of(run)


def test_a_submodule_is_part_of_the_tree(shop, project, tmp_path):
    prompts = Project(tmp_path / "prompts")
    prompts.write("system.md", "Be kind.")
    commit(prompts)
    shop.commit()
    git(project, "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(prompts.folder), "prompts")
    shop.commit()
    shop.breaks("q0")
    assert changes(shop.compare(NEEDS="prompts/system.md", NEEDED_BY="q0"))["q0"] == "regressed"

    (project.folder / "prompts/.git").unlink()
    subprocess.run(["git", "init", "-q"], cwd=project.folder / "prompts", check=True)
    run = shop.compare(NEEDS="prompts/system.md", NEEDED_BY="q0")
    assert run.code == 1
    assert "its version of the submodule `prompts`" in top_of(run)


@pytest.mark.parametrize(("broken", "code"), [(9, 3), (2, 3), (1, 0)])
def test_a_live_baseline_more_than_a_tenth_below_its_own_record_is_an_outside_change(shop, project, broken, code):
    shop.commit()
    shop.record()
    project.write("policy.py", "BROKEN = ''  # harmless")
    run = shop.compare(BROKEN=first(broken))
    assert run.code == code, run.log
    assert ("something outside the repository changed" in top_of(run)) == bool(code)
    assert_outputs_agree(run)


def test_the_record_of_another_commit_is_not_held_against_it(shop, project):
    shop.commit()
    shop.record()
    shop.breaks(first(4))
    shop.commit()
    assert shop.compare().code == 0


def test_shards_find_an_outside_change_too(shop, project):
    shop.commit()
    shop.record()
    project.write("policy.py", "BROKEN = ''  # harmless")
    for index in (1, 2):
        shop.compare("--shard", f"{index}/2", "--out", f"../{index}", BROKEN=first(4))
    assert project.evalgate("merge", "../1", "../2").code == 3


@pytest.mark.parametrize(("has_record", "broken"), [(False, 9), (True, 1)])
def test_a_variable_that_the_pull_request_changes_in_the_workflow_is_not_excused(shop, project, has_record, broken):
    project.write(WORKFLOW, "uses: org/evalgate/host@v1")
    shop.commit()
    if has_record:
        shop.record()
    project.write(WORKFLOW, "uses: org/evalgate/host@v1\nenv: {BROKEN: q0}")
    run = shop.compare(BROKEN=first(broken))
    assert run.code == 1
    assert WORKFLOW in run.summary


def test_an_edited_case_is_asked_of_the_base_as_the_base_defines_it(shop):
    shop.breaks("q9")
    shop.commit()
    harmless = {"assert": [{"equals": "right"}, {"contains": "zzz", "not": True}]}
    shop.config(evals=evals(**dict.fromkeys(CASES, harmless)))
    assert shop.compare().code == 0
    shop.config(evals=evals(q0={"assert": [{"equals": "never"}]}, q1={"id": "renamed", "assert": [{"equals": "no"}]}))
    run = shop.compare()
    assert changes(run)["q0"] == "regressed"
    assert changes(run)["renamed"] == "regressed"


def test_so_is_an_eval_in_python_whose_helper_was_edited(shop, project):
    code = """
        from evalgate import case, equals
        from shop_expectations import WANTED

        @case
        async def asks(t):
            await t.send("anything")
            t.check(t.reply, equals(WANTED))
    """
    project.write("evals/a.eval.py", code)
    project.write("evals/shop_expectations.py", "WANTED = 'right'")
    shop.commit()
    project.write("evals/shop_expectations.py", "WANTED = 'never at all'")
    assert changes(shop.compare())["evals/a:asks"] == "regressed"


def test_a_new_case_that_fails_on_both_sides_is_new_and_failing(shop):
    shop.commit()
    shop.config(evals=evals([*CASES, "hard", "broken"]))
    run = shop.compare(BROKEN="hard")
    assert run.code == 0
    assert "1 new and failing" in run.summary.splitlines()[0]
    assert "already failing" not in run.summary
    shop.breaks("broken")
    assert changes(shop.compare())["broken"] == "regressed"


def test_the_pull_request_that_adds_the_config_is_compared_with_the_bases_code(shop, project):
    shop.breaks("q9")
    (project.folder / "evalgate.yml").unlink()
    shop.commit()
    shop.config()
    assert shop.compare().code == 0
    shop.breaks("q0 q9")
    assert changes(shop.compare())["q0"] == "regressed"


def test_where_it_adds_the_function_too_most_trials_decide(shop, project):
    (project.folder / "evalgate.yml").unlink()
    shop.commit()
    shutil.copy(project.folder / "app.py", project.folder / "adapter.py")
    shop.config(target=FUNCTION | {"function": "adapter.py:answer"})
    assert shop.compare().code == 0
    run = shop.compare(BROKEN="q0")
    assert run.code == 1
    assert "1 new case failed most trials" in top_of(run)


@pytest.mark.parametrize("setting", ["model", "system"])
def test_an_address_is_sent_the_refs_own_settings(shop, project, serve, setting):
    def reply(request):
        return completion("wrong" if b"small" in request.body and b"q0" in request.body else "right")

    url = serve(reply).url
    shop.config(target={setting: "large"})
    shop.commit()
    shop.config(target={setting: "small"})
    run = shop.compare("--url", f"{url}/preview", "--baseline-url", f"{url}/main")
    assert changes(run)["q0"] == "regressed"
    assert "this run's own" not in run.summary


@pytest.mark.parametrize(
    ("body", "file"), [("WANTED = open('a.txt').read()[10:-1]", "a.txt"), ("from wanted import WANTED", "wanted.py")]
)
def test_the_refs_evals_in_python_use_its_files_while_they_run(shop, project, body, file):
    code = f"""
        from evalgate import case, equals

        @case
        async def asks(t):
            {body}
            await t.send("anything")
            t.check(t.reply, equals(WANTED))
    """
    project.write("evals/a.eval.py", code)
    project.write(file, "WANTED = 'right'")
    shop.commit()
    project.write(file, "WANTED = 'never at all'")
    assert changes(shop.compare())["evals/a:asks"] == "regressed"


def test_a_file_that_the_requirements_include_is_a_dependency_file(shop, project):
    project.write("requirements.txt", "-r deps/all.txt")
    project.write("deps/all.txt", "--constraint=pins.txt")
    project.write("deps/pins.txt", "model==1")
    shop.commit()
    project.write("deps/pins.txt", "model==2")
    assert "`deps/pins.txt` changed" in top_of(shop.compare(BROKEN="q0"))


ENVIRONMENT = "rm -rf .venv; python3 -m venv --without-pip {0}"


@pytest.mark.parametrize("place", ["venv", "backend/.venv"])
def test_the_environment_that_install_made_is_used_wherever_it_is(shop, project, place):
    project.write("app.py", "import sys\nanswer = lambda message: 'right' if 'baseline' in sys.prefix else 'wrong'")
    target = {"protocol": "python", "function": "app.py:answer"}
    shop.config(target=target, install=ENVIRONMENT.format(place))
    shop.commit()
    assert changes(shop.compare())["q0"] == "regressed"


@pytest.mark.parametrize(
    ("install", "changed", "cause"),
    [
        ("true", "requirements.txt", "`install` gave it no packages of its own"),
        ("true", "package.json", None),
        ("cat requirements.txt", "requirements.txt", None),
        (ENVIRONMENT.format("venv"), "requirements.txt", "as this commit does"),
    ],
)
def test_an_install_that_leaves_it_on_this_commits_packages_excuses_nothing(shop, project, install, changed, cause):
    project.write(changed, "1")
    shop.config(install=install)
    shop.commit()
    project.write(changed, "2")
    run = shop.compare(BROKEN="q0")
    assert run.code == (1 if cause else 0)
    assert cause is None or cause in top_of(run)


def test_a_record_of_uncommitted_changes_is_not_that_of_the_commit(shop):
    shop.breaks(first(4))
    shop.commit()
    shop.breaks("")
    shop.record()
    shop.breaks(first(4) + " ")
    assert shop.compare().code == 0


def test_a_removed_case_is_named(shop):
    shop.commit()
    shop.config(evals=evals(CASES[1:]))
    assert shop.compare().results["suite_changes"]["removed"] == ["q0"]


def test_an_install_that_only_builds_has_the_jobs_packages(shop, project):
    project.write("build.py", "import os, pydantic\nos.makedirs('index/a')")
    shop.config(install="python3 build.py")
    shop.commit()
    project.write("index/a", "")
    shop.breaks("q0")
    assert changes(shop.compare(NEEDS="index/a"))["q0"] == "regressed"
