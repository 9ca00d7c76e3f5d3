"""Runs that a reviewer must be able to read. The tests of the comment, the terminal and the browser share them."""

import sys
from collections import Counter
from pathlib import Path

from tests.fakes.agent import Agent, completion
from tests.fakes.server import Response
from tests.report.pull_requests import PRICE

PYTEST_ENV = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
SHOP_TESTS = """
    def is_polite(reply):
        return "please" in reply

    def test_greets():
        assert is_polite("Come in, please.")

    def test_refund():
        reply = "Go away."
        print("the agent said:", reply)
        polite = is_polite(reply)
        assert polite

    def order_of(customer):
        return {}[customer]

    def test_order():
        print("looking up <b>Ada</b>")
        assert order_of("ada") == 7
"""
RAISING_AGENT = """
    import pydantic

    class Booking(pydantic.BaseModel):
        seat: str
        row: int

    async def answer(message):
        return Booking(row="first").seat
"""
BOOKING = {"flight": "LH 400 from Frankfurt to New York", "passenger": "A traveller with a long name " * 4}


def pytest_suite(project, env=None, **settings):
    project.write("tests/test_shop.py", SHOP_TESTS)
    project.config({"evals": [{"id": "shop", "pytest": "tests"}], "retries": 0, **settings})
    return project.run(env=PYTEST_ENV | (env or {}))


def junit_suite(project):
    project.write("tests/test_shop.py", SHOP_TESTS)
    junit = {"command": "pytest --junitxml=out.xml -o junit_logging=system-out", "file": "out.xml"}
    project.config({"evals": [{"id": "shop", "junit": junit}], "retries": 0})
    return project.run(env=PYTEST_ENV)


def raising_function(project):
    project.write("app.py", RAISING_AGENT)
    evals = [{"id": "book", "send": "Book a seat.", "assert": [{"contains": "23A"}]}]
    project.config({"target": {"protocol": "python", "function": "app.py:answer"}, "evals": evals, "retries": 0})
    return project.run(env=PYTEST_ENV)


def compared(project, before, now, *, env=None, **settings):
    """A run of the agent that replies as `now` does, against a stored one that replies as `before` does."""
    usual = {"target": {"price": PRICE}, "gate": {"mode": "regression"}, "retries": 0, "concurrency": 1}
    project.config(usual | settings)
    with Agent(before) as agent:
        project.run("--url", agent.url, "--repeats", 5, "--out", "main")
    with Agent(now) as agent:
        return project.run("--url", agent.url, "--baseline", "main", env=env)


def questions(project, count):
    project.write("rows.jsonl", [{"id": number} for number in range(count)])
    return [{"id": "faq", "dataset": "rows.jsonl", "send": "{{ id }}", "assert": [{"contains": "Yes"}]}]


def in_turn(*replies):
    """Each message gets these replies, round and round."""
    asked = Counter()

    def reply(message):
        asked[message] += 1
        return replies[(asked[message] - 1) % len(replies)]

    return reply


def wrong_seat(project, env=None):
    """It now looks the booking up first, and then books another seat."""
    check = {"called_tool": "book", "with": {"seat": "23A"}}
    before = completion("It is booked.", tools=[("book", BOOKING | {"seat": "23A"})])
    now = completion("It is booked.", tools=[("find_booking", {"id": 7}), ("book", BOOKING | {"seat": "1A"})])
    evals = [{"id": "seat", "send": "Book my usual seat.", "assert": [check]}]
    return compared(project, in_turn(before), in_turn(now), evals=evals, env=env)


def watched_tokens(project):
    """Only on `small`, where a later row takes more, and most in its second trial."""
    asked = Counter()

    def wordy(message):
        asked[message] += 1
        return completion("Yes.", usage=(200 + 100 * int(message) + 300 * (asked[message] == 2), 0))

    terse = in_turn(completion("Yes.", usage=(100, 0)))
    with Agent(terse) as large, Agent(terse) as small:
        targets = {"large": {"url": large.url}, "small": {"url": small.url}}
        gate = {"mode": "regression", "watch": {"total_tokens": "20%"}}
        project.config({"targets": targets, "evals": questions(project, 8), "gate": gate, "concurrency": 1})
        project.run("--repeats", 5, "--out", "main")
        small.reply = wordy
        return project.run("--repeats", 3, "--baseline", "main")


def flaky_on_both_sides(project):
    """The first trial fails on each side."""
    evals = questions(project, 1)
    before = in_turn("No.", "No.", "No.", "Yes, on main.", "Yes, on main.")
    return compared(project, before, in_turn("No.", "Yes, here.", "No."), evals=evals, repeats=3, gate={"mode": "all"})


def two_targets(project):
    with Agent(in_turn("25")) as large, Agent(in_turn("26")) as small:
        evals = [
            {"id": "sum", "send": "What is 12 + 13?", "assert": [{"equals": "25"}]},
            {"id": "digits", "send": "Say a number.", "assert": [{"matches": r"\d"}]},
        ]
        project.config({"targets": {"large": {"url": large.url}, "small": {"url": small.url}}, "evals": evals})
        return project.run()


def private(project, agent):
    agent.reply = in_turn("The diagnosis is measles.")
    project.config(f"""
        target: {{url: "{agent.url}"}}
        report: {{private: true}}
        evals:
          - id: triage
            send: What is wrong with me?
            assert:
              - contains: doctor
              - contains: appointment
              - matches: '\\d'
              - equals: See a doctor.
    """)
    return project.run()


def outage(project):
    """Half of the cases cannot run, and the others cost what they did."""
    answer = completion("Yes.", usage=(400, 20))

    def half_down(message):
        return Response({"error": "the warehouse is flooded"}, 503) if int(message) % 2 else answer

    return compared(project, in_turn(answer), half_down, evals=questions(project, 4))


def confirmed_fall(project):
    """So few cases fail in the planned trials that only the extra ones confirm the fall."""
    asked = Counter()

    def worse(message):
        asked[message] += 1
        return "No." if (int(message) + asked[message]) % 3 == 0 else "Yes."

    return compared(project, in_turn("Yes."), worse, evals=questions(project, 6))
