"""What the release at 1651cdf stored for `released/project`, with `--repeats 5`. Never write these folders anew."""

import shutil
from pathlib import Path

import pytest

from tests.external.test_pytest import ENV
from tests.repository import changes

RELEASED = Path(__file__).parent / "released"


def assert_unchanged(project, config, baseline, env):
    shutil.copytree(RELEASED / "project", project.folder, dirs_exist_ok=True)
    run = project.run("--config", config, "--baseline", RELEASED / baseline, env=env)
    assert run.code == 0, run.log
    assert run.results["counts"]["behavior_failure"] > 0
    assert set(changes(run).values()) == {"unchanged"}
    assert not any(run.results["suite_changes"].values())


@pytest.mark.slow
def test_known_failures_among_rows_namesakes_and_reruns_are_still_known(project):
    assert_unchanged(project, "evalgate.yml", "others", ENV)
