"""What the release at 16216c7 stored for `released/project`. Never write these folders anew: users have their like."""

import json
import re
import shutil

import pytest

from evalgate.store.folder import Store
from tests.fakes.agent import completion
from tests.fakes.foundry import Foundry
from tests.store.shop import RELEASED, identity, stored_results


def answer(request):
    """An echoing agent and a kind judge. They stand behind a proxy, since a target's URL is part of its digest."""
    if request.method != "POST":
        return completion("")
    if request.headers["Host"] == "judge.test":
        choices = request.json["tools"][0]["function"]["parameters"]["properties"]["choice"]["enum"]
        return completion("", tools=[("record_verdict", {"reason": "It does.", "choice": choices[0]})])
    said = request.json["messages"][-1]["content"]
    return completion("", tools=[("refund", {"order": 42})]) if said.startswith("Refund") else completion(said)


class Shop:
    def __init__(self, project, proxy, foundry):
        shutil.copytree(RELEASED / "project", project.folder, dirs_exist_ok=True)
        self.project, self.proxy, self.foundry = project, proxy, foundry

    def stored(self, name):
        return shutil.copytree(RELEASED / name, self.project.folder / name)

    def evalgate(self, *arguments):
        env = self.foundry.env | {"HTTP_PROXY": self.proxy.url, "SHOP_KEY": "the-shop-key"}
        return self.project.evalgate(*arguments, env=env)


@pytest.fixture
def shop(project, serve, closing, tmp_path):
    return Shop(project, serve(answer), closing(Foundry(tmp_path)))


def read(name, file):
    return json.loads((RELEASED / name / file).read_text())


@pytest.mark.parametrize(("name", "config"), [("whole", "evalgate.yml"), ("foundry", "foundry.yml")])
def test_an_unchanged_suite_keeps_its_ids_and_digests_and_its_baseline(shop, name, config):
    run = shop.evalgate("run", "--config", config, "--baseline", shop.stored(name))
    assert identity(run.manifest) == identity(read(name, "manifest.json"))
    assert run.code == 0
    assert {case["change"] for case in run.results["cases"] if case["disposition"] != "skipped"} == {"unchanged"}


def test_foundry_gets_the_rows_by_which_a_resumed_run_knows_its_results(shop):
    shop.evalgate("run", "--config", "foundry.yml")
    keys = sorted(row["evalgate_row"] for run in shop.foundry.runs for row in run.rows)
    assert keys == json.loads((RELEASED / "foundry-rows.json").read_text())


@pytest.mark.parametrize("name", ["whole", "foundry"])
def test_the_results_and_a_copy_of_that_releases_template_are_drawn_as_they_were(shop, name):
    folder = shop.stored(name)
    for output in ("summary.md", "results.json"):
        (folder / output).unlink()
    Store.open(folder).update_presentation(comment_template=(RELEASED / "comment.md.jinja").read_text())
    assert shop.evalgate("report", name).code == 0
    comments = [(each / "summary.md").read_text() for each in (folder, RELEASED / name)]
    drawn, released = (re.sub(r"With repeats, .*|(?<=\$0\.000\d)\d", "", each) for each in comments)  # reworded since
    assert drawn == released
    then, now = stored_results(RELEASED / name), json.loads((folder / "results.json").read_text())
    for key in ("verdict", "reasons", "counts", "metrics", "thresholds", "spent", "evals", "cases"):
        assert now[key] == then[key]


def test_a_stored_shard_merges_with_one_of_today(shop):
    shop.evalgate("run", "--shard", "2/2", "--out", "second")
    merged = shop.evalgate("merge", shop.stored("first-leg"), "second")
    assert merged.code == 0
    assert merged.results["cases"] == stored_results(RELEASED / "whole")["cases"]


def test_a_stopped_run_resumes_and_asks_nothing_twice(shop):
    before = (shop.stored("stopped") / "attempts.jsonl").read_text()
    run = shop.evalgate("run", "--resume", "--out", "stopped")
    assert run.code == 0
    assert run.results["cases"] == stored_results(RELEASED / "whole")["cases"]
    assert run.file("attempts.jsonl").startswith(before)
    assert not [post for post in shop.proxy.posts if b"Order 42 costs" in post.body]


def test_answers_that_foundry_had_not_scored_are_scored_on_resume(shop):
    run = shop.evalgate("run", "--config", "foundry.yml", "--resume", "--out", shop.stored("unscored").name)
    assert run.code == 0
    assert run.results["cases"] == read("foundry", "results.json")["cases"]
    assert run.results["spent"] == read("foundry", "results.json")["spent"]
    assert not shop.foundry.calls("POST", "/responses")


def test_a_stored_run_is_regraded(shop):
    run = shop.evalgate("run", "--regrade", shop.stored("whole"))
    assert run.code == 0
    assert run.results["cases"] == stored_results(RELEASED / "whole")["cases"]
    assert {post.headers["Host"] for post in shop.proxy.posts} == {"judge.test"}
