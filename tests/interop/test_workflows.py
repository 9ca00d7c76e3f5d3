"""actionlint and zizmor on every workflow that we run, ship or show."""

import io
import re
import shutil
import subprocess
import textwrap
from contextlib import suppress

import pytest
from ruamel.yaml import YAML, YAMLError

from tests.interop.parts import ROOT, installed
from tests.project import BASE_ENVIRONMENT

_BLOCK = re.compile(r"^( *)```ya?ml\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
_JOB = {"runs-on": "ubuntu-latest", "permissions": {"contents": "read"}}


def shown_workflows():
    """By file name: the examples, the starter, and each block of the docs that uses an action."""
    files = [*(ROOT / "examples").rglob("*.yml"), *(ROOT / "evalgate/starter").glob("*.yml")]
    found = {str(path.relative_to(ROOT)): text for path in files if "\njobs:" in (text := path.read_text())}
    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        text = page.read_text("utf-8")
        for block in _BLOCK.finditer(text):
            if re.search(r"\buses:", shown := textwrap.dedent(block[2])):
                line = text.count("\n", 0, block.start()) + 1
                with suppress(YAMLError):  # the linters then say where it is
                    shown = whole(shown)
                found[f"{page.relative_to(ROOT)}-line-{line}.yml"] = shown
    return {name.replace("/", "-"): text for name, text in found.items()}


def whole(text):
    """A workflow around what may be only steps, a job or several jobs."""
    yaml = YAML()
    part = yaml.load(text)
    if isinstance(part, dict) and {"on", "jobs"} <= part.keys():
        return text
    part = {"steps": part} if isinstance(part, list) else part
    trigger = part.pop("on", {"pull_request": None, "workflow_dispatch": {"inputs": {"pr-number": {"type": "string"}}}})
    jobs = {"evals": part} if "steps" in part else part.get("jobs", part)
    for job in jobs.values():
        job.update({key: value for key, value in _JOB.items() if key not in job})
        _add_steps_referred_to(job, text)
    written = io.StringIO()
    yaml.dump({"on": trigger, "permissions": {}, "jobs": jobs}, written)
    return written.getvalue()


def _add_steps_referred_to(job, text):
    for name in set(re.findall(r"\bsteps\.([\w-]+)\.", text)) - set(re.findall(r"\bid: ([\w-]+)", text)):
        job["steps"].insert(0, {"id": name, "run": "./step.sh"})


@pytest.fixture
def repository(project):
    """It holds our action, so that `uses: ./` has its inputs and outputs checked."""
    for name in ("action.yml", "Dockerfile"):
        shutil.copy(ROOT / name, project.folder)
    project.write("opt/evalgate/entrypoint.py", "")  # actionlint looks for the image's file in the action's folder
    shutil.copytree(ROOT / "host", project.folder / "host")
    subprocess.run(["git", "init", "--quiet", project.folder], check=True)
    return project


def add(repository, workflows):
    for name, text in workflows.items():
        repository.write(f".github/workflows/{name}", text.encode())


def complaints(repository, *zizmor_options):
    def of(*command):
        done = subprocess.run(command, cwd=repository.folder, env=BASE_ENVIRONMENT, capture_output=True, text=True)
        return f"exit {done.returncode}: {done.stdout}{done.stderr}" if done.returncode else ""

    risks = of(
        installed("linters/venv/bin/zizmor"), "--offline", "--quiet", "--strict-collection", *zizmor_options, "."
    )
    for path in (repository.folder / ".github/workflows").iterdir():
        path.write_text(path.read_text().replace("org/evalgate@v1", "./").replace("org/evalgate/host@v1", "./host"))
    programs = installed("linters/conda/bin")
    return risks + of(programs / "actionlint", "-no-color", "-shellcheck", programs / "shellcheck")


def test_our_own_workflows_are_clean(repository):
    shutil.copytree(ROOT / ".github", repository.folder / ".github")

    if found := complaints(repository):
        pytest.fail(found, pytrace=False)


def test_the_workflows_that_we_show_are_clean(repository):
    workflows = shown_workflows()
    add(repository, workflows)

    assert {name.partition("-")[0] for name in workflows} >= {"docs", "evalgate", "examples"}
    if found := complaints(repository, "--config", ROOT / "examples/zizmor.yml"):
        pytest.fail(found, pytrace=False)


def test_a_mistake_in_a_fragment_is_caught(repository):
    fragment = """
        - uses: actions/checkout@main
        - uses: org/evalgate@v1
          with: {pr_number: 7}
    """
    add(repository, {"fragment.yml": whole(textwrap.dedent(fragment))})

    found = complaints(repository)

    assert 'input "pr_number" is not defined' in found
    assert "unpinned-uses" in found


def test_our_scripts_pass_shellcheck():
    scripts = sorted((ROOT / ".github/scripts").glob("*.sh"))
    done = subprocess.run([installed("linters/conda/bin/shellcheck"), *scripts], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
