"""`evalgate init` writes a workflow that resolves, or says what to replace."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.project import Project

COMMIT = "ab" * 20


@pytest.fixture
def init(project, monkeypatch, tmp_path):
    """Runs it as an evalgate that pip noted as installed from `source`. Gives the log and the step's line."""

    def run(source, *flags):
        name = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["name"]
        noted = tmp_path / "site-packages" / f"{name.replace('-', '_')}-1.0.dist-info"
        noted.mkdir(parents=True, exist_ok=True)
        (noted / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (noted / "direct_url.json").write_text(json.dumps(source) if source else "")
        monkeypatch.syspath_prepend(noted.parent)
        log = project.evalgate("init", *flags).log
        lines = (project.folder / ".github/workflows/evals.yml").read_text().splitlines()
        return log, [line.strip() for line in lines if "uses:" in line][-1]

    return run


@pytest.mark.parametrize(
    ("url", "revision", "flags", "action"),
    [
        ("https://github.com/acme/gate.git", "v1", [], "acme/gate@v1"),
        ("ssh://git@github.com/acme/gate", None, [], f"acme/gate@{COMMIT}"),
        ("https://github.com/acme/gate", "v1", ["--action", "mine/fork"], "mine/fork@v1"),
        ("https://git.example/acme/gate", "v1", ["--action", "mine/fork@main"], "mine/fork@main"),
    ],
)
def test_the_action_comes_from_the_flag_or_else_from_the_installation(init, url, revision, flags, action):
    log, step = init({"url": url, "vcs_info": {"commit_id": COMMIT, "requested_revision": revision}}, *flags)
    assert (step, "warning" in log) == (f"- uses: {action}", False)


def test_a_clone_gives_its_remote_and_a_commit_that_is_there(init, tmp_path):
    script = """git init -q a && git -C a -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a
        git clone -q a b && git -C b remote set-url origin git@github.com:acme/gate.git && git -C a rev-parse HEAD"""
    commit = subprocess.check_output(script, shell=True, cwd=tmp_path, text=True).strip()
    assert init({"url": (tmp_path / "b").as_uri(), "dir_info": {}})[1] == f"- uses: acme/gate@{commit}"


@pytest.mark.parametrize("source", [None, {"url": "file:///gate.whl", "archive_info": {}}])
def test_otherwise_it_says_what_to_replace(init, source):
    assert all("Replace `org/evalgate` with" in text for text in init(source))


def test_a_flag_that_names_no_repository_writes_nothing(project):
    assert (project.evalgate("init", "--action", "evalgate").code, list(project.folder.iterdir())) == (2, [])


@pytest.mark.parametrize(
    ("flags", "action"),
    [
        (["--url", "https://agent.example/v1"], "mine/fork@v1"),
        (["--url", "http://localhost:8000"], "mine/fork/host@v1"),
        (["--function", "app.py:answer"], "mine/fork/host@v1"),
        (["--foundry", "support:3"], "mine/fork@v1"),
    ],
)
def test_each_kind_of_agent_gets_a_valid_config_and_the_action_that_fits(init, project, flags, action):
    project.write("app.py", "answer = str")
    assert init(None, "--action", "mine/fork", *flags)[1] == f"- uses: {action}"
    checked = project.evalgate(
        "validate", env={"AZURE_AI_FOUNDRY_PROJECT_ENDPOINT": "https://127.0.0.1/api/projects/a"}
    )
    assert (checked.code, "warning" in checked.log) == (0, False), checked.log
    config = (project.folder / "evalgate.yml").read_text()
    assert (flags[1] in config, "\n    total_tokens: 25%\n" in config) == (True, flags[0] == "--foundry")


@pytest.mark.parametrize(
    "flags", [["--url", "agent"], ["--function", "answer"], ["--url", "http://a", "--foundry", "b"], ["--pytest", ""]]
)
def test_a_flag_that_names_no_agent_writes_nothing(project, flags):
    assert (project.evalgate("init", *flags).code, list(project.folder.iterdir())) == (2, [])


@pytest.mark.parametrize(
    ("files", "install", "step", "interpreter"),
    [
        (
            {"requirements.txt": ""},
            "&& .venv/bin/pip install -r requirements.txt",
            "pip install -r requirements.txt",
            None,
        ),
        ({"pyproject.toml": "[project]"}, "&& .venv/bin/pip install -e .", "pip install -e .", None),
        ({"pyproject.toml": "[project]", "uv.lock": ""}, "uv sync", "uv sync", "uv run python"),
        (
            {"pyproject.toml": "[tool.poetry]"},
            "poetry install --no-root",
            "poetry install --no-root",
            "poetry run python",
        ),
        ({"package.json": "{}", "package-lock.json": "{}"}, "npm ci", "npm ci", None),
        ({"uv.lock": "", "package.json": "{}"}, "uv sync && npm install", "npm install", "uv run python"),
    ],
)
def test_both_sides_are_installed_as_the_project_is(init, project, files, install, step, interpreter):
    for name, content in files.items():
        project.write(name, content)
    init(None, "--function", "app.py:answer")
    config = YAML(typ="safe").load(project.folder / "evalgate.yml")
    workflow = YAML(typ="safe").load(project.folder / ".github/workflows/evals.yml")
    assert config["install"].endswith(install)
    assert config["target"].get("interpreter") == interpreter
    assert workflow["jobs"]["evals"]["steps"][-2] == {"run": step}


@pytest.mark.parametrize(("tool", "path"), [("pytest", "tests/evals -m llm"), ("promptfoo", "evals/suite.yaml")])
def test_an_existing_suite_is_the_only_eval_and_its_tool_is_on_the_jobs_path(init, project, tool, path):
    project.write("uv.lock", "")

    _, step = init(None, "--action", "mine/fork", f"--{tool}", path)

    config = YAML(typ="safe").load(project.folder / "evalgate.yml")
    workflow = YAML(typ="safe").load(project.folder / ".github/workflows/evals.yml")
    assert step == "- uses: mine/fork/host@v1"
    assert "target" not in config
    assert config["evals"] == [{"id": "suite", tool: path}]
    assert config["install"] == "uv sync"
    assert config["gate"] == {"mode": "regression"}
    assert workflow["jobs"]["evals"]["steps"][-2] == {"run": 'echo "$PWD/.venv/bin" >> "$GITHUB_PATH"'}


def test_below_the_root_the_workflow_goes_where_github_reads_it(project):
    project.write(".git/HEAD", "")
    project.write("readme.rst", "")
    project.write("apps/bot/requirements.txt", "")

    Project(project.folder / "apps/bot").evalgate("init", "--function", "app.py:answer")

    config = YAML(typ="safe").load(project.folder / "apps/bot/evalgate.yml")
    *_, install, gate = YAML(typ="safe").load(project.folder / ".github/workflows/evals.yml")["jobs"]["evals"]["steps"]
    assert config["ignore_paths"][0] == "/readme.rst"
    assert install == {"run": "pip install -r requirements.txt", "working-directory": "apps/bot"}
    assert gate["with"]["config"] == "apps/bot/evalgate.yml"


def test_it_says_so_if_it_finds_no_packages(init):
    log, _ = init(None, "--function", "backend/app.py:answer")

    assert "the workflow installs nothing" in log


def test_only_the_roots_readme_changelog_and_licence_are_ignored(init, project):
    for name in ("readme.rst", "LICENCE.txt", "PROMPT.md", "docs/README.md"):
        project.write(name, "")
    init(None)
    config = YAML(typ="safe").load(project.folder / "evalgate.yml")
    assert config["ignore_paths"] == ["/readme.rst", "/CHANGELOG.md", "/LICENCE.txt"]
