"""Each host's real sequence of statuses, deployments and check runs, replayed on a clock that only pauses move.

The sequences follow the recordings in k1sr/vibeassist-tries, `results/batch-2c.md` and `batch-2d.md`.
"""

import io
from dataclasses import dataclass, field
from functools import partial

import pytest

from evalgate.base.console import Console
from evalgate.base.errors import Inconclusive
from evalgate.base.redaction import Redactor
from evalgate.github import previews
from evalgate.github.api import Api
from evalgate.github.events import Events
from evalgate.github.repository import Repository
from evalgate.github.workflow import Workflow
from tests.action.suites import SUITE
from tests.fakes.github import BASE, HEAD, MERGE, TOKEN, sha
from tests.github.test_events import deployment_status, vercel

DASHBOARD = "https://railway.com/project/p?environmentId=e"
CLOUDFLARE = {"id": 85455, "slug": "cloudflare-workers-and-pages"}
PAGES = (
    "<tr><td><strong>Preview URL:</strong></td><td>\n<a href='https://bf87.shop.pages.dev'>it</a></td></tr>\n"
    "<tr><td><strong>Branch Preview URL:</strong></td><td>\n<a href='https://feature.shop.pages.dev'>it</a></td></tr>"
)


@dataclass
class Replay:
    runner: object
    now: float = 0
    changes: list = field(default_factory=list)
    log: io.StringIO = field(default_factory=io.StringIO)

    def at(self, second, change, *arguments, **options):
        self.changes.append((second, partial(change, *arguments, **options)))

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.changes.sort(key=lambda each: each[0])
        while self.changes and self.changes[0][0] <= self.now:
            self.changes.pop(0)[1]()

    def wait(self, environment=None, event=None):
        """The URL, or else the message."""
        workflow, console = Workflow.read(self.runner.step({}, event).env), Console(self.log, Redactor())
        repository = Repository(Api(workflow, TOKEN))
        subject = Events(workflow, repository, console).subject(None)
        self.sleep(0)
        self.runner.github.counted = 0
        try:
            return previews.Previews(workflow, repository, console).wait_for(subject, environment, 600, 600)
        except Inconclusive as cause:
            return str(cause)


@pytest.fixture
def replay(runner, monkeypatch):
    monkeypatch.setattr(previews, "time", replay := Replay(runner))
    return replay


def on_vercel(replay, github, project, ends, description="Deployment has completed", *, events=True):
    suffix = f" – {project}" if project else ""
    status = partial(github.add_status, HEAD, f"Vercel{suffix}", target_url="https://vercel.com/acme/build")
    replay.at(2, status, "pending", description="Vercel is deploying your app")
    replay.at(ends, status, "success", description=description)
    if events:
        replay.at(ends + 3, github.deploy, HEAD, f"https://{project}app.test", environment=f"Preview{suffix}")


def on_railway(replay, github, service, ends, description):
    link = "https://railway.com/project/p/service/s?id=1&environmentId=e"
    replay.at(9, github.add_status, HEAD, f"shop - {service}", "pending", link, "Railway is deploying the service")
    replay.at(ends, github.add_status, HEAD, f"shop - {service}", "success", link, description)
    if not github.deployments:
        deployment = github.deploy(HEAD, DASHBOARD, "in_progress", "shop / shop-pr-7")
        replay.at(ends + 3, github.update_deployment, deployment, "success", DASHBOARD)


def job(github, environment, *states, run=1, url=""):
    deployment = github.deploy(HEAD, "", None, environment, performed_via_github_app={"slug": "github-actions"})
    for state in states:
        github.update_deployment(deployment, state, url, f"{github.url}/acme/shop/actions/runs/{run}/job/1")
    return deployment


@pytest.mark.parametrize("environment", [None, "Preview"])
def test_vercel(replay, github, environment):
    on_vercel(replay, github, "", 90)
    assert replay.wait(environment) == "https://app.test"


@pytest.mark.parametrize("environment", [None, "Preview"])
@pytest.mark.parametrize("agent_ends", [(200,), (5, "Skipped - Not affected")])
def test_vercels_projects_are_ambiguous_whichever_ends_first(replay, github, environment, agent_ends):
    on_vercel(replay, github, "web", 5)
    on_vercel(replay, github, "agent", *agent_ends, events=len(agent_ends) == 1)
    assert "`Preview – agent`, `Preview – web`. Name the one" in replay.wait(environment)
    assert replay.now < 60


def test_a_named_project_is_waited_for(replay, github):
    on_vercel(replay, github, "web", 5)
    on_vercel(replay, github, "agent", 200)
    assert replay.wait("Preview - agent") == "https://agentapp.test"


def test_one_projects_event_does_not_speak_for_both(replay, github, runner):
    on_vercel(replay, github, "web", 5)
    on_vercel(replay, github, "agent", 200)
    replay.sleep(10)
    event = deployment_status(runner, HEAD, "https://webapp.test", environment="Preview – web")
    assert "several deployments" in replay.wait("Preview", event)
    assert replay.wait("Preview – web", event) == "https://webapp.test"


@pytest.mark.parametrize(
    ("description", "said"),
    [("Deployment has completed", "deployment_status Events"), ("Canceled by Ignored Build Step", "was skipped")],
)
def test_vercel_shows_that_no_preview_will_come(replay, github, description, said):
    on_vercel(replay, github, "", 100, description, events=False)
    assert said in replay.wait("Preview")
    assert replay.now < 160


@pytest.mark.parametrize(("description", "said"), [("Skipped - Not affected", "was skipped"), ("", "is inactive")])
def test_an_inactive_deployment_ends_the_wait(replay, github, description, said):
    github.update_deployment(github.deploy(HEAD, "https://app.test"), "inactive", description=description)
    assert said in replay.wait("Preview")
    assert replay.now < 60


@pytest.mark.parametrize("stage", ["skipped", "ignored"])
def test_a_skipped_builds_event_leaves_no_status_missing(runner, github, stage):
    runner.checkout(HEAD)
    assert runner.run({}, vercel(runner, HEAD, "https://app.test", stage)).code == 3
    assert (github.states()[-1], "was skipped" in github.comment) == ("error", True)


def test_a_project_that_never_deploys_gives_way_to_another_host(replay, github):
    on_vercel(replay, github, "", 40, events=False)
    replay.at(10, github.deploy, HEAD, "https://agent.test", environment="agent")
    assert replay.wait() == "https://agent.test"


@pytest.mark.parametrize(
    ("description", "link", "found"),
    [("Deploy Preview ready!", "https://app.test", "https://app.test"), ("Deploy Preview canceled.", None, "skipped")],
)
def test_netlify(replay, github, description, link, found):
    status, log = partial(github.add_status, HEAD, "netlify/shop/deploy-preview"), "https://app.netlify.com/projects/a"
    replay.at(6, status, "pending", log, "Deploy Preview processing.")
    replay.at(16, status, "success", link or log, description)
    assert found in replay.wait()
    assert replay.now < 76


@pytest.mark.parametrize("environment", [None, "Railway", "Railway – agent", "shop / shop-pr-7"])
def test_railways_app_is_in_its_status(replay, github, environment):
    on_railway(replay, github, "agent", 49, "Success - agent-pr-7.up.railway.app")
    on_railway(replay, github, "worker", 70, "Success")
    assert replay.wait(environment) == "https://agent-pr-7.up.railway.app"


@pytest.mark.parametrize(
    "other", ["Success - agent.up.railway.app", "No deployment needed - watched paths not modified"]
)
def test_railways_services_are_ambiguous_whichever_ends_first(replay, github, other):
    on_railway(replay, github, "web", 20, "Success - web.up.railway.app")
    on_railway(replay, github, "agent", 90, other)
    assert "`Railway – agent`, `Railway – web`" in replay.wait()


def test_railways_event_and_its_base_branch_name_no_dashboard(replay, github, runner, agent, serve, project):
    on_railway(replay, github, "agent", 0, "Success - agent.up.railway.app")
    replay.changes.pop(0)
    event = deployment_status(runner, HEAD, DASHBOARD, environment="shop / shop-pr-7")
    assert replay.wait(event=event) == "https://agent.up.railway.app"

    github.deploy(BASE, DASHBOARD, environment="shop / production")
    project.config(SUITE + "target: {ready_timeout: 0}")
    host = serve(None).url.removeprefix("http://")
    github.add_status(BASE, "shop - agent", "success", DASHBOARD, f"Success - {host}")
    result = runner.run({"url": agent.url, "baseline-environment": "shop / production"})
    assert [each["url"] for each in result.manifest["baseline"]["targets"]] == [f"https://{host}"]


@pytest.mark.parametrize("environment", [None, "Render", "Render – agent", "feature - agent PR #7"])
def test_render(replay, github, environment):
    deployment = github.deploy(HEAD, "https://agent-pr-7.onrender.com", "in_progress", "feature - agent PR #7")
    replay.at(13, github.update_deployment, deployment, "success", "https://agent-pr-7.onrender.com")
    assert (replay.wait(environment), replay.now >= 13) == ("https://agent-pr-7.onrender.com", True)


@pytest.mark.parametrize("environment", [None, "Cloudflare Pages"])
@pytest.mark.parametrize(("conclusion", "found"), [("success", "https://bf87.shop.pages.dev"), ("failure", "failed")])
def test_cloudflare_pages(replay, github, environment, conclusion, found):
    replay.at(2, github.add_check_run, HEAD, "Cloudflare Pages", CLOUDFLARE)
    replay.at(18, github.add_check_run, HEAD, "Cloudflare Pages", CLOUDFLARE, conclusion, PAGES)
    replay.at(9, github.add_check_run, HEAD, "Workers Builds: shop", CLOUDFLARE, "failure")
    assert found in replay.wait(environment)


def test_a_workflow_without_the_permission_for_checks_works_as_before(replay, github):
    del github.permissions["checks"]
    assert "For Cloudflare Pages, add `checks: read`" in replay.wait()
    assert sum(each.path.endswith("check-runs") for each in github.requests) == 1
    assert "`checks: read`" in replay.wait("Cloudflare Pages")
    github.deploy(HEAD, "https://app.test")
    assert replay.wait() == "https://app.test"


@pytest.mark.parametrize("environment", [None, "preview"])
def test_a_workflows_own_deployment_beside_jobs_that_deploy_nothing(replay, github, environment):
    job(github, "lint-secrets", "in_progress", "failure")
    job(github, "approval")
    deploying = job(github, "preview", "queued", "in_progress")
    replay.at(120, github.update_deployment, deploying, "success", "https://app.test")
    assert replay.wait(environment) == "https://app.test"


def test_a_job_that_is_passed_over_is_named_in_the_comment(runner, github, agent):
    github.deploy(HEAD, agent.url)
    job(github, "agent", "failure")
    assert (runner.run().code, "and not `agent`, which gave no preview" in github.comment) == (0, True)


def test_a_job_under_way_is_waited_for_before_a_host_that_may_be_of_no_concern(replay, github):
    on_vercel(replay, github, "", 3, "Canceled by Ignored Build Step", events=False)
    github.add_check_run(HEAD, "Cloudflare Pages", CLOUDFLARE, "success", PAGES)
    replay.at(120, github.update_deployment, job(github, "agent", "in_progress"), "success", "https://agent.test")
    assert replay.wait() == "https://agent.test"


def test_a_failed_job_with_nothing_beside_it_ends_the_wait(replay, github):
    job(github, "preview", "failure")
    assert ("`preview` failed" in replay.wait(), replay.now < 60) == (True, True)


def test_the_event_of_a_job_that_deploys_nothing_is_ignored(runner, github):
    deployment = job(github, "secrets", "failure")
    payload = {"deployment": deployment, "deployment_status": deployment["statuses"][-1]}
    assert (runner.run({}, runner.event("deployment_status", payload, HEAD, "")).code, github.statuses) == (0, [])


def test_the_event_of_a_merge_commits_deployment_is_about_the_head(runner, github, agent):
    deployment = github.deploy(MERGE, agent.url, ref="refs/pull/7/merge")
    payload = {"deployment": deployment, "deployment_status": deployment["statuses"][-1]}
    assert runner.run({}, runner.event("deployment_status", payload, MERGE, "")).code == 0
    assert github.states() == ["pending", "success"]


def test_the_base_branchs_environment_takes_the_same_names(runner, github, agent):
    github.deploy(BASE, f"{agent.url}/base", environment="Production – agent")
    result = runner.run({"url": agent.url, "baseline-environment": "production - agent"})
    assert [each["url"] for each in result.manifest["baseline"]["targets"]] == [f"{agent.url}/base"]


def test_a_rerun_does_not_take_its_earlier_attempt_for_a_preview(runner, github, agent):
    github.deploy(HEAD, agent.url)
    job(github, "secrets", "failure", run=9)
    job(github, "secrets", "in_progress", run=9)
    assert runner.run(run_id=9, attempt=2).code == 0


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_deployment_of_the_merge_commit_counts_if_it_merges_this_commit(replay, github, runner, by_hand):
    event = runner.dispatch("feature") if by_hand else None
    github.parents[stale := sha("an earlier merge")] = [BASE, sha("an earlier head")]
    github.deploy(stale, "https://old.test", ref="refs/pull/7/merge")
    replay.at(100, github.deploy, MERGE, "https://app.test", ref="refs/pull/7/merge")
    assert replay.wait(event=event) == "https://app.test"


def test_silence_waits_and_the_log_says_early_what_else_to_try(replay):
    assert "no deployment of commit" in replay.wait()
    assert (replay.now, replay.log.getvalue().count("`server:`")) == (600, 1)


@pytest.mark.parametrize("environment", [None, "Preview – app0"])
@pytest.mark.parametrize("noisy", [False, True])
def test_a_ten_minute_wait_counts_as_thirty_requests_at_most(replay, github, environment, noisy):
    for number in range(1, 5) if environment else ():
        on_vercel(replay, github, f"app{number}", 30 * number)
    on_vercel(replay, github, "app0", 700)
    for second in range(600) if noisy else ():
        replay.at(second, github.add_status, HEAD, "another job", "pending", description=str(second))
    assert "did not finish within 600 s" in replay.wait(environment)
    assert github.counted <= 30
