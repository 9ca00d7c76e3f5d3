import textwrap
import time

import pytest

from tests.fakes.agent import Agent, completion
from tests.fakes.server import Response
from tests.suites import one, suite

IMPORTS = "from evalgate import Conversation, case, equals, includes, matches\n"


@pytest.fixture
def evals(project, agent):
    project.config({"target": {"url": agent.url}, "retries": 0})
    return lambda source, name="evals/a.eval.py": project.write(name, IMPORTS + textwrap.dedent(source))


def body(*lines):
    """One eval, whose lines start at line 4 of its file."""
    return "@case\nasync def it(t):\n" + "".join(f"    {line}\n" for line in lines)


def test_the_designs_example(project, agent, evals, serve):
    judge = serve(lambda _: completion('{"choice": "yes", "reason": "polite"}'))
    agent.reply = lambda _: completion("Done.", tools=[("refund", {"order": 42, "reason": "broken"})])
    project.config({"target": {"url": agent.url}, "judge": {"url": judge.url}})
    evals(
        """
        @case(tags=["smoke"], timeout=30)
        async def refund(t: Conversation) -> None:
            "Refunds an order."
            await t.send("I want my money back for order 42.")
            t.called_tool_with("refund", {"order": 42})
            t.check(t.reply, includes("sorry")).soft()
            (await t.judge.closed_qa("Is polite.")).at_least(0.7)
        """,
        "evals/tools.eval.py",
    )
    run = project.run("--tag", "smoke")
    assert run.dispositions == {"evals/tools:refund": "passed"}
    assert [(check["line"], check["passed"]) for check in run.attempts[0]["checks"]] == [
        (7, True),
        (8, False),
        (9, True),
    ]
    assert run.manifest["evals"][0]["description"] == "Refunds an order."
    assert project.run("--strict").code == 1


@pytest.mark.parametrize(
    ("line", "disposition"),
    [
        ("t.succeeded()", "passed"),
        ("t.check(t.reply, equals('4'))", "passed"),
        ("t.check([1, {'a': 2}], equals([1, {'a': 2}]))", "passed"),
        ("t.check(True, equals(1))", "behavior_failure"),
        ("t.check(t.reply, matches(r'^\\d$'))", "passed"),
        ("t.check('A', matches(__import__('re').compile('a', 2)))", "passed"),
        ("t.check(t.reply, str.isdigit)", "passed"),
        ("t.check(t.reply, lambda _: None)", "behavior_failure"),
        ("t.check(t.reply, lambda _: 0.6).at_least(0.7)", "behavior_failure"),
        ("t.check(t.reply, lambda _: {'pass': False, 'score': 0.4}).at_least(0.3)", "passed"),
        ("t.check(t.reply, lambda _: (False, 'why'))", "infrastructure_failure"),
        ("t.check(t.reply, includes('5')).soft().gate()", "behavior_failure"),
        ("t.check(t.reply, includes(t.expected))", "infrastructure_failure"),
        ("t.called_tool('refund')", "behavior_failure"),
        ("t.called_tool('refund'); t.tool_calls[0]", "behavior_failure"),
        ("t.called_tool('refund'); t.skip('erases nothing')", "behavior_failure"),
        ("t.succeeded(); t.skip('not today')", "skipped"),
        ("pass", "infrastructure_failure"),
        ("t.succeeded(); t.judge.closed_qa('never awaited')", "infrastructure_failure"),
        ("t.succeeded(); await t.judge.closed_qa('no judge is set')", "infrastructure_failure"),
        ("t.succeeded(); raise SystemExit(0)", "infrastructure_failure"),
    ],
)
def test_what_one_line_makes_of_a_case(project, evals, line, disposition):
    evals(body("await t.send('4')", line))
    assert project.run().dispositions == {"evals/a:it": disposition}


def test_when_every_case_skips_itself_the_run_is_inconclusive(project, evals):
    evals(body("t.skip('no key')"))
    run = project.run()
    assert (run.code, run.results["pass_rate"]) == (3, None)


def test_a_failed_turn_cannot_be_caught_or_hidden_by_a_later_one(project, agent, evals):
    agent.reply = lambda text: Response("", 500) if text == "bad" else text
    evals(body("try: await t.send('bad')", "except Exception: pass", "await t.send('good')", "t.succeeded()"))
    assert project.run().dispositions == {"evals/a:it": "infrastructure_failure"}


def test_a_bug_in_an_eval_is_named_and_not_retried(project, agent, evals):
    evals(body("await t.send('x')", "1 / 0"))
    run = project.run("--retries", 2)
    assert (run.code, len(agent.posts)) == (3, 1)
    assert "evals/a.eval.py:5: the eval raised ZeroDivisionError" in run.log


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def broken(:", "b.eval.py:2: the eval file cannot be loaded: SyntaxError"),
        ("import not_installed", "No module named 'not_installed'"),
        ("@case\ndef plain(t): ...", "takes an `async def`"),
        ("@case(timeout=-1)\nasync def it(t): ...", "@case(timeout=...)"),
        ("x = 1", "declares no eval"),
        (body("pass") * 2, "two evals are named `it`"),
    ],
)
def test_a_file_that_cannot_load_is_one_case_that_nothing_excuses(project, agent, evals, source, message):
    evals(source, "evals/b.eval.py")
    project.config(suite(agent, one(tags="smoke"), gate={"max_infrastructure_rate": 1}))
    run = project.run("--tag", "smoke", "--filter", "one")
    assert (run.code, run.dispositions) == (3, {"one": "passed", "evals/b": "infrastructure_failure"})
    assert message in run.log
    assert project.evalgate("validate").code == 2


def test_each_row_is_a_case_named_by_its_content(project, agent, evals):
    messages = [{"role": "user", "content": "a"}, {"role": "user", "content": "b"}]
    project.write("evals/rows.jsonl", [{"id": "x", "inputs": {"messages": messages}, "expectations": {"last": "b"}}])
    evals(
        """
        @case(dataset="rows.jsonl")
        async def replay(t):
            for message in t.user_turns:
                await t.send(message)
            t.check(t.reply, equals(t.expected["last"]))
            t.reset()
            await t.send("c")
        """
    )
    assert project.run().dispositions == {"evals/a:replay/x": "passed"}
    assert [len(request.json["messages"]) for request in agent.posts] == [1, 3, 1]


def test_a_folders_config_sets_its_target_and_timeout(project, agent, evals, closing):
    other = closing(Agent())
    project.config({"targets": {"main": {"url": agent.url}, "billing": {"url": other.url}}, "retries": 0})
    project.write("evals/billing/evalgate.yml", "{target: billing, timeout: 0.1, concurrency: 1}")
    evals(body("await __import__('asyncio').sleep(60)"), "evals/billing/deep/a.eval.py")
    run = project.run()
    assert ([case["target"] for case in run.results["cases"]], agent.requests) == (["billing"], [])
    assert "timeout of 0.1 s" in run.log

    project.write("evals/billing/evalgate.yml", "timeuot: 5")
    run = project.run()
    assert run.code == 2
    assert "evals/billing/evalgate.yml:1: unknown key `timeuot`" in run.log


def test_helpers_and_extra_packages_can_be_imported(project, evals):
    project.write("evals/beside_the_eval.py", "WORD = 'near'")
    project.write("packages/from_pythonpath.py", "WORD = 'far'")
    imports = "import beside_the_eval as a, from_pythonpath as b\n"
    evals(imports + body("t.check(await t.send(a.WORD + b.WORD), equals('nearfar'))"))
    assert project.run(env={"PYTHONPATH": "packages"}).code == 0


def test_what_an_eval_prints_is_redacted_and_inert(project, agent, evals):
    project.config({"target": {"url": agent.url, "api_key": "sk-abcdef"}})
    evals(body("print(await t.send('::error::sk-abcdef'))", "t.succeeded()"))
    assert ": :error::***" in project.run().log


def test_editing_one_eval_leaves_the_definition_of_another(project, evals):
    def digests(other_line):
        evals(body("await t.send('4')  # " + other_line, "t.succeeded()") + body(other_line).replace("it(", "other("))
        return [digest for each in project.run().manifest["evals"] for digest in each["cases"].values()]

    before, after = digests("t.skip('a')"), digests("t.skip('b')")
    assert (before[0] == after[0], before[1] == after[1]) == (True, False)


@pytest.mark.parametrize(
    ("bound", "code"), [("at_least(2)", 0), ("at_least(4)", 1), ("at_most(2)", 1), ("at_least(0)", 3)]
)
def test_bounds_count_calls_as_in_yaml_and_must_be_able_to_fail(project, agent, evals, bound, code):
    agent.reply = lambda _: completion("", tools=[("x", {})] * 3)
    evals(body('await t.send("hi")', f't.called_tool("x").{bound}'))
    run = project.run()
    assert (run.code, "this bound cannot fail" in run.log) == (code, code == 3)


def test_a_judges_time_is_not_the_agents(project, agent, evals, serve):
    judge = serve(lambda _: time.sleep(0.6) or completion('{"choice": "yes"}'))
    project.config({"target": {"url": agent.url}, "judge": {"url": judge.url}, "retries": 0, "timeout": 1.5})
    evals(body('await t.send("hi")', *['await t.judge.closed_qa("Is polite.")'] * 3))
    assert (project.run().code, len(agent.posts)) == (0, 1)
