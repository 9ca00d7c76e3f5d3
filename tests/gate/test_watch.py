"""`gate.watch`: scores, tokens, cost and latency that get worse while every case still passes."""

import time

import pytest

from tests.fakes.agent import Agent, completion
from tests.fakes.server import Response
from tests.suites import numbered

pytestmark = pytest.mark.slow

SCORED = """
    from evalgate import case

    @case(dataset="../rows.jsonl")
    async def graded(t):
        await t.send(t.row["input"])
        t.check(t.reply, float, name="{name}").{bound}
"""


class Sides:
    """Twelve cases that pass whatever the agent spends."""

    def __init__(self, project, closing):
        self.project = project
        self.base, self.head = closing(Agent()), closing(Agent())

    def watch(self, watch, cases=12, **gate):
        target = {"price": {"input_per_mtok": 1000, "output_per_mtok": 1000}}
        gate = {"mode": "regression", "watch": watch} | gate
        self.project.config({"target": target, "evals": [numbered(self.project, cases)], "gate": gate, "retries": 0})

    def scored(self, watch, name="quality", bound="at_least(0.5)"):
        numbered(self.project, 12)
        self.project.write("evals/a.eval.py", SCORED.format(name=name, bound=bound))
        self.project.config({"gate": {"mode": "regression", "watch": watch}})

    def live(self, *arguments):
        return self.project.run("--url", self.head.url, "--baseline-url", self.base.url, *arguments)

    def stored(self):
        self.project.run("--url", self.base.url, "--repeats", 5, "--out", "base")
        return self.project.run("--url", self.head.url, "--baseline", "base")


@pytest.fixture
def sides(project, closing):
    return Sides(project, closing)


def spending(tokens):
    return lambda message: completion(message, usage=(10, tokens(int(message)) - 10))


@pytest.mark.parametrize("kind", ["live", "stored"])
@pytest.mark.parametrize("figure", ["total_tokens", "total_cost_usd"])
def test_spending_that_rises_is_red_and_names_the_cases_that_moved_most(sides, kind, figure):
    sides.watch({figure: "20%"})
    sides.head.reply = spending(lambda case: 30 + 100 * (case == 7))
    run = getattr(sides, kind)()
    assert (run.code, run.results["counts"]["passed"]) == (1, 12)
    assert f"`{figure}` got worse" in run.summary.splitlines()[0]
    assert f"`{figure}` moved most in `rows/7`" in run.summary
    assert '<failure message="`' in run.file("junit.xml")


@pytest.mark.parametrize(("allowed", "code"), [("20%", 0), (" 19.9 %", 1), (3, 0), (2.5, 1), (0, 1)])
def test_a_confirmed_rise_blocks_only_beyond_the_tolerance_of_one_trials_mean(sides, allowed, code):
    sides.watch({"total_tokens": allowed})
    sides.head.reply = spending(lambda _: 18)
    assert sides.live("--repeats", 2).code == code


def test_a_gain_and_one_outlier_block_nothing(sides):
    sides.watch({"total_tokens": "5%"})
    outlier = iter([5000])
    for tokens in (lambda _: 11, lambda _: next(outlier, 14)):
        sides.head.reply = spending(tokens)
        run = sides.live()
        assert (run.code, "` got worse" in run.summary) == (0, False)


@pytest.mark.parametrize(
    ("bound", "before", "here", "code"),
    [
        ("at_least(0.5)", "1.0", "0.6", 1),
        ("at_least(0.5)", "0.6", "1.0", 0),
        ("at_most(0.5)", "0.1", "0.4", 1),
        ("at_most(0.5)", "0.4", "0.1", 0),
    ],
)
def test_a_score_is_watched_in_its_own_direction(sides, bound, before, here, code):
    sides.scored({"quality": "2%"}, bound=bound)
    sides.base.reply, sides.head.reply = lambda _: before, lambda _: here
    assert sides.live().code == code


def test_an_unwatched_figure_never_blocks_but_stands_under_the_headline(sides):
    sides.scored({})
    sides.base.reply, sides.head.reply = lambda _: "1.0", lambda _: completion("0.6", usage=(100, 35))
    run = sides.stored()
    assert run.code == 0
    for text in (run.summary.partition("The full report")[0], run.log):
        assert "`quality` got worse: from 1 to 0.6 (−40%)" in text
        assert "`total_tokens` got worse: from 15 to 135 per trial (+800%)" in text
        assert "no change" not in text


def test_latency_against_a_stored_baseline_is_said_to_be_of_another_day(sides):
    sides.watch({"avg_latency_seconds": 0.1})
    sides.head.reply = lambda message: time.sleep(0.5) or message
    for compare in (sides.stored, sides.live):
        run = compare()
        assert (run.code, "of another day" in run.summary) == (1, compare == sides.stored)


@pytest.mark.parametrize("kind", ["live", "stored"])
def test_a_rise_in_a_few_cases_gets_the_trials_that_confirm_it(sides, kind):
    sides.watch({"total_tokens": "20%"}, cases=6)
    sides.head.reply = spending(lambda _: 1500)
    run = getattr(sides, kind)()
    assert run.code == 1
    assert "`total_tokens` got worse" in run.summary.splitlines()[0]


def test_without_extra_trials_too_few_cases_leave_a_doubt_that_is_told(sides):
    sides.head.reply = spending(lambda _: 150)
    for on_doubt, code in (("pass", 0), ("inconclusive", 3)):
        sides.watch({"total_tokens": "20%"}, cases=3, on_doubt=on_doubt, max_extra_trials=0)
        run = sides.live()
        assert (run.code, "`total_tokens` may have got worse" in run.summary) == (code, True)
    assert sides.live("--repeats", 3).code == 1


@pytest.mark.parametrize("silent", [{"3"}, set(map(str, range(12)))])
def test_a_figure_that_goes_unmeasured_here_is_inconclusive(sides, silent):
    sides.watch({"total_tokens": "20%"})
    sides.head.reply = lambda message: completion(message, usage=None if message in silent else (10, 5))
    for run in (sides.live(), sides.project.run("--url", sides.head.url)):
        assert (run.code, "is watched, but was not measured" in run.log) == (3, True)


@pytest.mark.parametrize(("lost", "tokens", "code"), [(12, 15, 3), (8, 150, 3), (1, 150, 1), (1, 15, 0)])
def test_a_baseline_that_is_down_hides_no_rise(sides, lost, tokens, code):
    sides.watch({"total_tokens": "20%"})
    sides.base.reply = lambda message: Response(status=400) if int(message) < lost else message
    sides.head.reply = spending(lambda _: tokens)
    assert sides.live().code == code


def test_what_a_baseline_never_measured_is_said_to_be_uncompared(sides):
    sides.watch({"total_tokens": "20%"})
    sides.base.reply = lambda message: completion(message, usage=None)
    run = sides.live()
    assert (run.code, "no case has a value on the baseline" in run.summary) == (0, True)
    assert "nothing is watched" in sides.project.run("--url", sides.head.url).summary


def test_only_the_merge_of_shards_tests_a_figure(sides):
    sides.watch({"total_tokens": "20%"})
    sides.head.reply = spending(lambda _: 30)
    legs = [sides.live("--shard", f"{leg}/3", "--out", f"leg{leg}").out for leg in (1, 2, 3)]
    assert sides.project.evalgate("merge", *legs, "--out", "merged").code == 1


def test_an_evaluator_of_harm_is_watched_downwards_also_in_a_private_run(team, foundry):
    team.write({"foundry": "violence"}, rows=12, gate={"watch": {"violence": 1}}, report={"private": True})
    codes = []
    for before, here in ((0, 2), (2, 0)):
        foundry.score = lambda *_, score=before: score
        team.run("--out", "base")
        foundry.score = lambda *_, score=here: score
        codes.append(team.run("--baseline", "base").code)
    assert codes == [1, 0]


@pytest.mark.parametrize(
    ("watch", "message"),
    [
        ({"equal": "2%"}, "Did you mean `equals`"),
        ({"equals": 2}, "write 2%"),
        ({"total_tokens": "<=20%"}, "a share such as 20%"),
        ({"total_tokens": -1}, "a share such as 20%"),
        ({"latency_p95_s": "20%"}, "Watch `avg_latency_seconds`"),
        ({"total_cost_usd": "20%"}, "has no `price`"),
    ],
)
def test_a_watch_that_cannot_work_is_refused(project, watch, message):
    project.config({"evals": [numbered(project, 1)], "gate": {"watch": watch}})
    run = project.evalgate("validate")
    assert (run.code, message in run.log) == (2, True), run.log


def test_a_few_cases_that_got_far_worse_are_not_lost_among_many_that_got_a_little_better(sides):
    sides.watch({"total_tokens": "20%"}, cases=30)
    sides.base.reply = spending(lambda _: 100)
    sides.head.reply = spending(lambda case: 5000 + case if case < 10 else 98)
    assert sides.live().code == 1


def test_spending_that_doubled_unconfirmed_is_in_doubt(sides):
    sides.watch({"total_tokens": "20%"}, on_doubt="inconclusive", max_extra_trials=0)
    sides.head.reply = spending(lambda case: 5000 if case < 2 else 14)
    run = sides.live()
    assert (run.code, "may have got worse" in run.summary) == (3, True)


def test_a_figure_with_nothing_to_compare_is_in_doubt(sides):
    sides.watch({"total_tokens": "20%"}, on_doubt="inconclusive")
    sides.base.reply = lambda message: completion(message, usage=None)
    assert sides.live().code == 3


def test_tokens_that_fall_to_none_went_unmeasured(sides):
    sides.watch({"total_tokens": "20%"})
    sides.head.reply = lambda message: completion(message, usage=(0, 0))
    assert sides.live().code == 3


@pytest.mark.parametrize(("before", "here", "code"), [("0.4", "0.1", 0), ("0.1", "0.4", 1)])
def test_a_ceiling_says_that_lower_is_better(sides, before, here, code):
    sides.scored({}, bound="at_least(0)")
    sides.project.config(
        {"gate": {"mode": "regression", "watch": {"quality": "2%"}, "thresholds": {"quality": "<=0.5"}}}
    )
    sides.base.reply, sides.head.reply = lambda _: before, lambda _: here
    assert sides.live().code == code


def test_a_merge_uses_the_second_look_of_the_one_shard_that_was_in_doubt(sides):
    sides.watch({"total_tokens": "20%"})
    sides.head.reply = spending(lambda case: 450 if case == 0 else 15)
    shards = [sides.live("--shard", f"{shard}/2", "--out", f"shard{shard}").out for shard in (1, 2)]
    assert sides.project.evalgate("merge", *shards, "--out", "merged").code == 1
