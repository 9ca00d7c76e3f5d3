"""Folders of the release at 16216c7, whose rules differed from today's. Never write them anew.

They were recorded for `released/first-rules/project`, against `tests/store/shop.py`.
"""

import json

import pytest

from evalgate.store.folder import OUTPUTS
from tests.store.shop import RELEASED, Release, scores_of

NEGATED = ("--config", "negated.yml")
TURNED_ONCE = {"civil": 1, "blunt": 0, "polite": 1}


@pytest.fixture
def release(project, closing):
    return Release(RELEASED / "first-rules", project, closing)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_pooled_pass_that_fails_by_todays_rules_is_drawn_beside_its_old_outputs(release):
    folder = release.copy("pooled")
    before = contents(folder)
    report = release.evalgate("report", "pooled")
    assert report.code == 0
    assert "this run's verdict was `passed`, and by today's rules it is `failed`" in report.log
    assert contents(folder) == before

    redrawn = contents(folder / "redrawn")
    assert redrawn.keys() == set(OUTPUTS)
    results = json.loads(redrawn["results.json"])
    assert results["verdict"] == "failed"
    assert "on `bad`" in results["reasons"][0]
    assert results["counts"] == release.results("pooled")["counts"]


def test_a_negated_judges_score_is_turned_round_as_it_is_read(release):
    assert release.results("negated")["metrics"]["scores"] == {"civil": 0, "blunt": 1, "polite": 1}
    folder = release.copy("negated")
    assert release.evalgate("report", "negated").code == 0
    assert json.loads((folder / "results.json").read_text())["metrics"]["scores"] == TURNED_ONCE
    assert not (folder / "redrawn").exists()


def test_a_negated_judges_score_is_turned_round_once_in_a_merge(release):
    release.evalgate("run", *NEGATED, "--shard", "2/2", "--out", "second-shard")
    merged = release.evalgate("merge", release.copy("negated-first-shard"), "second-shard")
    assert merged.code == 0
    assert merged.results["metrics"]["scores"] == TURNED_ONCE
    assert scores_of(merged.out, "morning") == TURNED_ONCE
    assert scores_of(merged.out, "evening") == TURNED_ONCE


def test_a_negated_judges_score_is_turned_round_once_in_a_baselines_copy(release):
    run = release.evalgate("run", *NEGATED, "--baseline", release.copy("negated"))
    assert run.code == 0
    assert scores_of(run.out, "morning", "baseline") == TURNED_ONCE
    assert scores_of(run.out, "morning") == TURNED_ONCE
