"""`baseline-ref` from a shallow checkout that kept no credentials."""

import io
import tarfile

import pytest

from tests.fakes.github import BASE, FORK, HEAD, MERGE, sha
from tests.repository import FUNCTION, POLICY, changes, write_shop

pytestmark = pytest.mark.processes

WORSE = POLICY.replace("30", "3")


def packed(folder):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        archive.add(folder, "acme-shop-1234567")
    return file.getvalue()


@pytest.fixture
def pull(runner, github, project):
    """Runs the step for a pull request that changes the policy."""
    write_shop(project)
    (project.folder / "link").symlink_to("/etc/hostname")
    github.trees[BASE] = packed(project.folder)
    runner.checkout(MERGE)

    def run(policy, ref="base", event=None):
        write_shop(project, policy=policy)
        return runner.run({"baseline-ref": ref}, event)

    return run


@pytest.mark.parametrize("ref", ["base", "main", "origin/main", BASE])
def test_a_pull_request_is_compared_with_its_base(pull, github, ref):
    red = pull(WORSE, ref)
    assert (red.code, changes(red)["refunds"], "refunds" in github.comment) == (1, "regressed", True), red.log
    assert (pull(POLICY + " Thanks!", ref).code, github.states()[-1]) == (0, "success")


@pytest.mark.parametrize(
    ("ref", "message"), [(sha("fork"), "may be a fork's"), (HEAD, "excuse itself"), ("mian", "does not have")]
)
def test_any_other_ref_must_be_the_repositorys_own(pull, github, ref, message):
    github.open_pull(8, sha("fork"), repository=FORK)
    result = pull(WORSE, ref)
    assert (result.code, message in result.log) == (2, True)


def test_a_broken_download_is_no_verdict(pull, github):
    github.trees[BASE] = github.trees[BASE][:100]
    assert (pull(POLICY).code, github.states()[-1]) == (3, "error")


def test_a_push_to_the_base_branch_has_no_base_to_compare_with(pull, runner):
    runner.checkout(BASE)
    result = pull(POLICY, event=runner.push())
    assert {attempt["side"] for attempt in result.attempts} == {"head"}


@pytest.mark.parametrize(
    "settings",
    [
        {"target": FUNCTION},
        {"target": {"protocol": "command", "command": "cat prompt.md"}},
        {"target": {"url": "http://127.0.0.1:1", "system_file": "prompt.md"}},
        {"target": {"url": "http://127.0.0.1:1"}, "server": {"command": "true"}},
    ],
)
def test_the_base_branchs_agent_is_never_tested_in_a_pull_requests_name(runner, github, project, settings):
    write_shop(project, **settings)
    runner.checkout(BASE)
    result = runner.run({"allow-base-checkout": True})
    assert (result.code, "would not be tested" in result.log, "success" in github.states()) == (2, True, False)
