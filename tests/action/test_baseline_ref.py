"""`baseline-ref` from a shallow checkout that kept no credentials."""

import io
import tarfile

import pytest

from tests.action.suites import REGRESSION
from tests.baseline.shop import Shop, first
from tests.fakes.agent import completion
from tests.fakes.github import BASE, FORK, HEAD, MERGE, sha
from tests.gate.scene import Scene, scripted
from tests.repository import FUNCTION, POLICY, changes, write_shop

pytestmark = pytest.mark.slow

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


@pytest.mark.parametrize("kind", ["export-ignore", "submodule"])
def test_what_the_archive_leaves_out_and_did_not_change_is_taken_from_the_workspace(runner, github, project, kind):
    shop = Shop(project)
    project.write(".gitattributes", "/prompts export-ignore" if kind == "export-ignore" else "")
    project.write(".gitmodules", '[submodule "p"]\n\tpath = prompts' if kind == "submodule" else "")
    github.trees[BASE] = packed(project.folder)
    project.write("prompts/system.md", "Be kind.")
    shop.breaks("q0")
    github.changed_files = [{"filename": "policy.py"}]
    variables = shop.variables | {"NEEDS": "prompts/system.md", "NEEDED_BY": "q0"}
    assert changes(runner.run({"baseline-ref": "base"}, env=variables))["q0"] == "regressed"


def test_a_later_record_accepts_an_outside_change(runner, github, project):
    shop, inputs = Shop(project), {"baseline-ref": "base"}
    github.trees[BASE] = packed(project.folder)
    assert runner.run(inputs, runner.push(), env=shop.variables).manifest["records_baseline"]
    drifted = shop.variables | {"BROKEN": first(4)}
    blocked = runner.run(inputs, env=drifted)
    assert blocked.code == 3
    assert "something outside the repository changed" in github.comment

    github.parents[sha("later")] = [BASE]
    github.branches["main"] = sha("later")
    runner.run(inputs, runner.push(), env=drifted)
    assert runner.run(inputs, env=drifted).code == 0
    assert "that change is accepted" in github.comment


@pytest.mark.parametrize("live", ["baseline-url", "baseline-environment"])
def test_every_live_baseline_is_sent_the_base_branchs_model(runner, github, project, serve, live):
    url = serve(lambda request: completion(WORSE if b"small" in request.body else POLICY)).url
    github.deploy(BASE, f"{url}/main", environment="Production")
    write_shop(project, {"model": "large"})
    tree = packed(project.folder)
    write_shop(project, {"model": "small"})
    github.changed_files = [{"filename": "evalgate.yml"}]
    inputs = {"url": f"{url}/preview", live: f"{url}/main" if live == "baseline-url" else "Production"}
    unread = runner.run(inputs)
    assert unread.code == 1
    assert "its own settings and evals could not be read" in github.comment
    github.trees[BASE] = tree
    assert changes(runner.run(inputs))["refunds"] == "regressed"


def test_a_manual_run_that_is_given_a_url_neither_records_nor_sets_the_base_branchs_status(
    runner, github, project, agent
):
    project.config(REGRESSION)
    event = runner.dispatch()
    event.payload["inputs"] = {"url": agent.url}
    result = runner.run({"url": agent.url}, event)
    assert result.code == 0
    assert not result.manifest["records_baseline"]
    assert github.states(BASE) == []
    assert runner.run({"url": agent.url}, runner.dispatch()).manifest["records_baseline"]


def test_the_pull_request_that_adds_the_config_is_not_red_on_one_bad_answer(runner, github, project, closing):
    scene = Scene(project, closing)
    github.changed_files = [{"filename": "evalgate.yml", "status": "added"}]
    scene.head.reply = scripted(faq="FPPPPP")
    assert runner.run({"url": scene.head.url}).code == 0
    assert "has no suite yet" in github.comment
    scene.head.reply = scripted(faq="F")
    assert runner.run({"url": scene.head.url}).code == 1


def test_the_base_branchs_secrets_go_only_to_its_allowed_hosts(runner, github, project, agent):
    github.deploy(BASE, f"{agent.url}/main", environment="Production")
    write_shop(project, {"body": {"key": "${KEY}"}})
    github.trees[BASE] = packed(project.folder)
    write_shop(project, {})
    github.changed_files = [{"filename": "evalgate.yml"}]
    result = runner.run({"url": agent.url, "baseline-environment": "Production"}, env={"KEY": "a-long-secret"})
    assert result.code == 2
    assert "`allowed_hosts`" in result.log
    assert agent.requests == []


def test_the_ref_is_still_the_baseline_where_the_environment_has_no_deployment(pull, runner, project):
    write_shop(project, policy=WORSE)
    result = runner.run({"baseline-ref": "base", "baseline-environment": "Production"})
    assert changes(result)["refunds"] == "regressed"
    assert changes(result)["shipping"] == "unchanged"
