"""Whatever an eval does or gives, it costs one case: no verdict, no report and no secret."""

import signal
import textwrap
import time

import pytest

pytestmark = pytest.mark.slow

KEY = "sk-very-secret-key"
HEAD = "import asyncio, os, re, subprocess, sys, threading, time, pytest\nfrom evalgate import case\n"


@pytest.fixture
def script(project, agent):
    project.config({"target": {"url": agent.url, "api_key": "${KEY}"}, "retries": 0})

    def write(*lines, name="evals/a.eval.py", top=""):
        body = "".join(f"    {line}\n" for line in ('await t.send("4")', "t.succeeded()", *lines))
        project.write(name, f"{HEAD}{textwrap.dedent(top)}\n@case\nasync def it(t):\n{body}")

    return write


@pytest.mark.parametrize(
    ("result", "code"),
    [
        ('__import__("decimal").Decimal("0.02")', 1),
        ('__import__("fractions").Fraction(3, 4)', 0),
        ('"4".find("x")', 1),
        ('re.search("4", "4")', 0),
        ("None", 1),
        ('__import__("numpy").bool_(False)', 1),
        ('"FAIL"', 3),
        ('["a mistake"]', 3),
        ('{"pass": "false"}', 3),
        ('{"pass": True, "score": "high"}', 3),
        ('{"score": 1.0}', 3),
    ],
)
def test_a_checks_result_is_read_as_documented_or_is_an_error(project, script, result, code):
    script(f"t.check(t.reply, lambda _: {result})")
    assert project.run(env={"KEY": KEY}).code == code


@pytest.mark.parametrize(
    "top",
    [
        "for n in range(2):\n    @case\n    async def lost(t): ...",
        "class Group:\n    @case\n    async def lost(t): ...",
        "async def lost(t): ...\nmany = [case(lost)]",
    ],
)
def test_an_eval_that_would_vanish_is_refused_by_name(project, script, top):
    script(top=top)
    run = project.run(env={"KEY": KEY})
    assert run.code == 3
    assert "lost` has no name of its own" in run.log


def test_no_eval_gets_another_folders_module(project, script):
    for folder in "ab":
        project.write(f"evals/{folder}/helpers.py", f"NAME = '{folder}'")
        script("import helpers", "t.check(helpers.NAME, lambda name: name == 'a')", name=f"evals/{folder}/x.eval.py")
    run = project.process("run", env={"KEY": KEY})
    assert run.dispositions == {"evals/a/x:it": "passed", "evals/b/x": "infrastructure_failure"}
    assert "would give evals/a/helpers.py, not evals/b/helpers.py" in run.log


@pytest.mark.parametrize(
    "line",
    [
        "await asyncio.to_thread(time.sleep, 600)",
        "time.sleep(600)",
        "threading.Thread(target=time.sleep, args=[600]).start(); await asyncio.sleep(600)",
    ],
)
def test_a_blocked_eval_does_not_outlive_the_deadline(project, script, line):
    script(line)
    process = project.start("run", "--deadline", 3, env={"KEY": KEY})
    try:
        assert process.wait(40) == 3
    finally:
        process.kill()
    assert "deadline of 3 s" in project.finish(process).summary


def test_nor_a_signal(project, script):
    script('open("asleep", "w").close()', "time.sleep(600)")
    process = project.start("run", env={"KEY": KEY})
    while not (project.folder / "asleep").exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGTERM)
    try:
        assert process.wait(30) == 3
    finally:
        process.kill()
    assert "SIGTERM" in project.finish(process).summary


def test_an_eval_may_change_the_working_directory(project, script):
    script('t.check("a.eval.py", os.path.exists)', 'os.chdir("..")', 'os.chdir("evals")', top='os.chdir("evals")')
    run = project.run(env={"KEY": KEY})
    assert (run.code, run.results["verdict"], len(run.attempts)) == (0, "passed", 1)


@pytest.mark.parametrize(
    "where",
    [
        {"line": 'pytest.fail(os.environ["KEY"])'},
        {"line": 'raise KeyboardInterrupt(os.environ["KEY"])'},
        {"line": "raise asyncio.CancelledError"},
        {"top": 'pytest.importorskip("no_such_module")'},
    ],
)
def test_what_is_no_exception_costs_one_case(project, script, where):
    script(where.get("line", "pass"), top=where.get("top", ""))
    script(name="evals/b.eval.py")
    run = project.run(env={"KEY": KEY})
    assert (run.code, list(run.dispositions.values())) == (3, ["infrastructure_failure", "passed"])
    assert KEY not in run.everything


def test_a_childs_output_and_a_leaked_task_are_redacted(project, script):
    leak = 'async def leak(): raise ValueError("leaked " + os.environ["KEY"])\nkept = []'
    child = 'subprocess.run("echo out $KEY; echo ::error::$KEY >&2", shell=True)'
    script(child, "kept.append(asyncio.create_task(leak()))", "await asyncio.sleep(0.1)", top=leak)
    run = project.process("run", env={"KEY": KEY})
    assert (run.code, KEY in run.everything, "\n::error" in run.log) == (0, False, False)
    assert "out ***" in run.log


def test_a_leaked_task_cannot_exit_0(project, script):
    script("asyncio.create_task(leave())", "await asyncio.sleep(5)", top="async def leave(): sys.exit(0)")
    run = project.process("run", env={"KEY": KEY})
    assert (run.code, run.results["verdict"]) == (3, "inconclusive")
