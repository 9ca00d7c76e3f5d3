"""Whose files the workspace holds. A config is code: it picks the URLs that secrets go to, and can start programs."""

from evalgate.action.step import Step
from evalgate.base.errors import UsageError
from evalgate.base.git import git_folder, head_commit
from evalgate.github.failures import GitHubError
from evalgate.github.subject import Subject
from evalgate.suite.types import Suite

# For a fork, GitHub gives these no secrets and a read-only token.
_WITHOUT_SECRETS = ("pull_request", "pull_request_review", "pull_request_review_comment")
_UNREADABLE = "the commit in the workspace cannot be read"
_FILES = "If git keeps its refs in a reftable, set `GIT_DEFAULT_REF_FORMAT: files` under the checkout step's `env:`."
_REFS = {
    "pull_request_target": "${{ github.event.pull_request.head.sha }}",
    "issue_comment": "refs/pull/${{ github.event.issue.number }}/head",
    "deployment_status": "${{ github.event.deployment.sha }}",
    "repository_dispatch": "${{ github.event.client_payload.git.sha || github.event.client_payload.sha }}",
    "workflow_run": "${{ github.event.workflow_run.head_sha }}",
    "workflow_dispatch": "refs/pull/${{ inputs.pr-number }}/head",
}


def require_right_checkout(step: Step, subject: Subject) -> bool:
    """Whether the workspace holds the commit under test. It may not, with `allow-base-checkout`."""
    workflow, inputs = step.workflow, step.inputs
    # The two differ where the repository, or a second one, is checked out into a folder.
    places = (workflow.workspace, inputs.options.config_path.parent)
    commits = list(dict.fromkeys(filter(None, map(head_commit, places)))) or [workflow.sha]
    guarded = subject.from_fork and workflow.event not in _WITHOUT_SECRETS and not inputs.allow_fork_config
    if any(git_folder(place) and not head_commit(place) for place in places):
        if guarded:
            raise UsageError(
                f"{_UNREADABLE}, and it may be a fork's, whose config could read this job's secrets. {_FILES}"
            )
        step.console.warn(f"{_UNREADABLE}, so it is taken to be {commits[0][:7]}. {_FILES}")
    if guarded and not all(_is_of_base(step, subject, commit) for commit in commits):
        raise UsageError(
            f"commit {subject.commit[:7]} is not from a branch of this repository, and the workspace holds files that "
            f"are not those of `{subject.base_branch}`. This job has the repository's secrets, which a fork's config "
            f"or evals could send anywhere. Check out `{subject.base_branch}` and set `allow-base-checkout`, or set "
            "`allow-fork-config` if someone has read the fork's changes."
        )
    if (is_under_test := any(_is_under_test(step, subject, each) for each in commits)) or inputs.allow_base_checkout:
        return is_under_test
    step.amend_origin(commit=commits[0])  # tells a later merge to leave the status alone too
    wanted = f"the head of pull request {subject.number}" if subject.pulls else "the commit under test"
    found = f"the workspace is at commit {commits[0][:7]}, but {wanted} is {subject.commit[:7]}, so the status stays."
    if guarded:
        raise UsageError(f"{found} To run these evals against the fork's preview, set `allow-base-checkout`.")
    by_number = inputs.pr_number or workflow.event != "workflow_dispatch"
    ref = _REFS.get(workflow.event, "${{ github.sha }}") if by_number else "${{ github.sha }}"
    is_refused = subject.from_fork and workflow.event in ("pull_request_target", "workflow_run")
    options = f"    ref: {ref}\n" + ("    allow-unsafe-pr-checkout: true\n" if is_refused else "")
    step.console.say(f"Add this step before evalgate's:\n\n- uses: actions/checkout@v7\n  with:\n{options}")
    raise UsageError(
        f"{found} Check it out with `actions/checkout` and `ref: {ref}`, or set `allow-base-checkout` to run the "
        "workspace's evals against it."
    )


def refuse_agents_in_workspace(suite: Suite) -> None:
    """For a workspace that is not the commit under test: the base branch would pass in the pull request's name."""
    own = [name for name, each in suite.targets.items() if each.protocol.runs_from_workspace or each.config.system_file]
    what = [*(f"target `{name}`" for name in own), *(f"what eval `{each.id}` runs" for each in suite.harnessed)]
    if what := what + ["the app that `server:` starts"] * bool(suite.config.server):
        found = f"{suite.path}: {what[0]} is in the workspace, which `allow-base-checkout` leaves at another commit"
        raise UsageError(
            f"{found}, so the commit under test would not be tested. Check that one out, or test its preview."
        )


def _is_under_test(step: Step, subject: Subject, commit: str) -> bool:
    """The commit itself, or GitHub's merge of it into the base branch."""
    workflow = step.workflow
    if commit == subject.commit:
        return True
    if workflow.event in _WITHOUT_SECRETS and commit == workflow.sha:
        return bool(workflow.payload["pull_request"]["number"] == subject.number)
    if not subject.pulls or commit == subject.pulls[0].base.sha:
        return False
    try:
        # Not by `merge_commit_sha`, which for a while after a push is still the merge of the commit before.
        return step.repository.parents(commit)[1:] == [subject.commit]
    except GitHubError:
        return commit == subject.pulls[0].merge_commit_sha


def _is_of_base(step: Step, subject: Subject, commit: str) -> bool:
    """Proven, not presumed: a fork's earlier commit is not its head either."""
    workflow = step.workflow
    if commit == subject.commit:
        return False
    runs_from_own_branch = workflow.branch is not None and not workflow.event.startswith("deployment")
    if (runs_from_own_branch and commit == workflow.sha) or any(commit == pull.base.sha for pull in subject.pulls):
        return True
    return step.repository.is_on(subject.base_branch, commit)
