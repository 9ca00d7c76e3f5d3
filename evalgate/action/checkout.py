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
_REFTABLE_ADVICE = (
    "If git keeps its refs in a reftable, set `GIT_DEFAULT_REF_FORMAT: files` under the checkout step's `env:`"
)
_CHECKOUT_REFS = {
    "pull_request_target": "${{ github.event.pull_request.head.sha }}",
    "issue_comment": "refs/pull/${{ github.event.issue.number }}/head",
    "deployment_status": "${{ github.event.deployment.sha }}",
    "repository_dispatch": "${{ github.event.client_payload.git.sha || github.event.client_payload.sha }}",
    "workflow_run": "${{ github.event.workflow_run.head_sha }}",
    "workflow_dispatch": "refs/pull/${{ inputs.pr-number }}/head",
}


def require_right_checkout(step: Step, subject: Subject) -> bool:
    """Returns whether the workspace holds the commit under test. It need not, with `allow-base-checkout`."""
    inputs = step.inputs
    must_keep_fork_out = (
        subject.from_fork and step.workflow.event not in _WITHOUT_SECRETS and not inputs.allow_fork_config
    )
    commits = _checked_out_commits(step, must_keep_fork_out=must_keep_fork_out)
    if must_keep_fork_out and not all(_is_of_base(step, subject, commit) for commit in commits):
        raise UsageError(
            f"commit {subject.commit[:7]} is not from a branch of this repository, and the workspace holds files that "
            f"are not those of `{subject.base_branch}`",
            "This job has the repository's secrets, which a fork's config or evals could send anywhere. "
            f"Check out `{subject.base_branch}` and set `allow-base-checkout`, or set `allow-fork-config` if someone "
            "has read the fork's changes",
        )
    if any(_is_under_test(step, subject, commit) for commit in commits):
        return True
    if inputs.allow_base_checkout:
        return False

    step.update_origin(commit=commits[0])  # tells a later merge to leave the status alone too
    wanted = "the commit under test"
    if subject.pulls:
        wanted = f"the head of pull request {subject.number}"
    cause = f"the workspace is at commit {commits[0][:7]}, but {wanted} is {subject.commit[:7]}, so the status stays"
    if must_keep_fork_out:
        raise UsageError(cause, "To run these evals against the fork's preview, set `allow-base-checkout`")
    ref = _ref_to_check_out(step)
    _print_checkout_step(step, subject, ref)
    raise UsageError(
        cause,
        f"Check it out with `actions/checkout` and `ref: {ref}`, or set `allow-base-checkout` to run the workspace's "
        "evals against it",
    )


def _checked_out_commits(step: Step, *, must_keep_fork_out: bool) -> list[str]:
    """Those of the workspace and of the config's folder. With no checkout, the workspace counts as GITHUB_SHA."""
    commits = []
    any_unreadable = False
    # The two differ where the repository, or a second one, is checked out into a folder.
    for folder in (step.workflow.workspace, step.inputs.options.config_path.parent):
        commit = head_commit(folder)
        if commit and commit not in commits:
            commits.append(commit)
        if not commit and git_folder(folder):
            any_unreadable = True
    if not commits:
        commits = [step.workflow.sha]

    if any_unreadable:
        if must_keep_fork_out:
            cause = f"{_UNREADABLE}, and it may be a fork's, whose config could read this job's secrets"
            raise UsageError(cause, _REFTABLE_ADVICE)
        step.console.warn(f"{_UNREADABLE}, so it is taken to be {commits[0][:7]}. {_REFTABLE_ADVICE}.")
    return commits


def _ref_to_check_out(step: Step) -> str:
    event = step.workflow.event
    if event == "workflow_dispatch" and not step.inputs.pr_number:
        return "${{ github.sha }}"
    return _CHECKOUT_REFS.get(event, "${{ github.sha }}")


def _print_checkout_step(step: Step, subject: Subject, ref: str) -> None:
    text = f"Add this step before evalgate's:\n\n- uses: actions/checkout@v7\n  with:\n    ref: {ref}\n"
    if subject.from_fork and step.workflow.event in ("pull_request_target", "workflow_run"):
        text += "    allow-unsafe-pr-checkout: true\n"  # or actions/checkout refuses a fork's commit
    step.console.say(text)


def refuse_agents_in_workspace(suite: Suite) -> None:
    """For a workspace that is not the commit under test: the base branch would pass in the pull request's name."""
    if part := _part_in_workspace(suite):
        cause = (
            f"{part} is in the workspace, which `allow-base-checkout` leaves at another commit, so the commit under "
            "test would not be tested"
        )
        raise UsageError(cause, "Check that one out, or test its preview", where=suite.path)


def _part_in_workspace(suite: Suite) -> str | None:
    """Names the first thing under test that comes from the workspace's files."""
    for name, target in suite.targets.items():
        if target.protocol.runs_from_workspace or target.config.system_file:
            return f"target `{name}`"
    if suite.external_suites:
        return f"what eval `{suite.external_suites[0].id}` runs"
    if suite.config.server:
        return "the app that `server:` starts"
    return None


def _is_under_test(step: Step, subject: Subject, commit: str) -> bool:
    """Whether this is the subject's commit, or GitHub's merge of it into the base branch."""
    workflow = step.workflow
    if commit == subject.commit:
        return True
    if workflow.event in _WITHOUT_SECRETS and commit == workflow.sha:
        return bool(workflow.payload["pull_request"]["number"] == subject.number)
    if not subject.pulls or commit == subject.pulls[0].base.sha:
        return False
    try:
        # Not by `merge_commit_sha`, which for a while after a push is still the merge of the commit before.
        return step.repository.is_merge_of(commit, subject.commit)
    except GitHubError:
        return commit == subject.pulls[0].merge_commit_sha


def _is_of_base(step: Step, subject: Subject, commit: str) -> bool:
    """Whether the commit is proven to be the base's. Differing from a fork's head is no proof: its earlier ones do."""
    workflow = step.workflow
    if commit == subject.commit:
        return False
    runs_from_own_branch = workflow.branch is not None and not workflow.event.startswith("deployment")
    if runs_from_own_branch and commit == workflow.sha:
        return True
    if any(commit == pull.base.sha for pull in subject.pulls):
        return True
    return step.repository.is_on(subject.base_branch, commit)
