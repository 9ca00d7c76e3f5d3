"""`--baseline-ref`: the base branch's own prompt, settings and code are the live baseline."""

import sys
import venv

import pytest

from tests.fakes.agent import completion
from tests.repository import EVALS, FUNCTION, POLICY, changes, commit, git, write_shop
from tests.run.test_outages import free_port

pytestmark = pytest.mark.slow

WORSE, INNOCENT = POLICY.replace("30", "3"), POLICY + " Thanks!"
COMMAND = {"protocol": "command", "command": f'{sys.executable} -c "import app; print(app.answer(0))"'}
SERVER = """
    import sys
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from policy import TEXT

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(TEXT.encode())

    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture
def model(serve):
    """It recites its system prompt."""
    return serve(lambda request: completion(request.json["messages"][0]["content"] if request.body else ""))


@pytest.fixture
def settings(project, model):
    port = free_port()
    project.write("serve.py", SERVER)
    served = {"command": f"{sys.executable} serve.py {port}", "url": f"http://127.0.0.1:{port}"}
    return {
        "function": {"target": FUNCTION},
        "command": {"target": COMMAND},
        "prompt": {"target": {"url": model.url, "system_file": "prompt.md"}},
        "server": {"target": {"protocol": "http"}, "server": served},
    }


def compared(project, env=None):
    return project.run("--baseline-ref", "main", env={"PATH": f"{sys.prefix}/bin:/usr/bin:/bin"} | (env or {}))


@pytest.mark.parametrize("kind", ["function", "command", "prompt", "server"])
def test_a_change_for_the_worse_is_red_and_names_the_case_and_an_innocent_one_is_green(project, settings, kind):
    write_shop(project, **settings[kind])
    base = commit(project)
    write_shop(project, policy=WORSE, **settings[kind])
    red = compared(project)
    assert (red.code, changes(red)["refunds"], changes(red)["shipping"]) == (1, "regressed", "unchanged"), red.log
    assert ("refunds" in red.summary, base[:7] in red.summary) == (True, True)
    write_shop(project, policy=INNOCENT, **settings[kind])
    assert compared(project).code == 0


def test_a_looser_rule_is_told_with_no_stored_run(project):
    write_shop(project, gate={"mode": "regression", "max_extra_trials": 4})
    commit(project)
    assert project.run("--baseline-ref", "main").results["suite_changes"]["rules"] == []
    evals = [EVALS[0] | {"known_failure": "Later."}, *EVALS[1:]]
    write_shop(project, policy=WORSE, evals=evals, gate={"mode": "regression", "max_extra_trials": 2})

    run = project.run("--baseline-ref", "main")

    assert run.results["suite_changes"]["rules"] == [
        "`max_extra_trials` is 2, and was 4.",
        "Eval `refunds` is now a known failure.",
    ]
    assert "looser rules" in run.summary.splitlines()[0]


def test_the_work_tree_and_the_index_stay_as_they_are(project):
    write_shop(project)
    commit(project)
    write_shop(project, policy=WORSE)
    git(project, "add", "prompt.md")

    def state():
        files = (path for path in project.folder.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if not {"evalgate-results", "__pycache__"} & {*path.parts}}

    before = state()
    assert (compared(project).code, state()) == (1, before)


def test_the_base_has_its_own_settings_and_this_commits_evals(project, serve):
    server = serve(lambda request: completion(POLICY if b"large" in request.body else WORSE))
    write_shop(project, {"url": server.url, "model": "large"}, evals="no longer valid")
    commit(project)
    write_shop(project, {"url": server.url, "model": "small"})
    assert changes(compared(project))["refunds"] == "regressed"


@pytest.mark.parametrize("broken", [("app.py", "import absent"), ("evalgate.yml", "[")])
def test_a_base_that_cannot_run_excuses_nothing(project, broken):
    write_shop(project)
    project.write(*broken)
    commit(project)
    write_shop(project)
    assert compared(project).code in (1, 3)


@pytest.mark.parametrize("flags", [(), ("--url", "{url}")])
def test_two_sides_that_are_one_url_are_refused(project, agent, flags):
    write_shop(project, {"url": agent.url} | ({"model": "a-label"} if flags else {}))
    commit(project)
    result = project.run("--baseline-ref", "main", *(flag.format(url=agent.url) for flag in flags))
    assert (result.code, "could not differ" in result.log, agent.requests) == (2, True, [])


@pytest.mark.parametrize("target", [FUNCTION, COMMAND], ids=["function", "command"])
def test_a_base_that_would_import_this_commits_module_is_refused(project, target):
    write_shop(project, target)
    (project.folder / "src").mkdir()
    (project.folder / "policy.py").rename(project.folder / "src/policy.py")
    commit(project)
    project.write("src/policy.py", f"TEXT = {WORSE!r}")
    refused = compared(project, {"PYTHONPATH": str(project.folder / "src")})
    assert (refused.code, "src/policy.py" in refused.log) == (2, True), refused.log
    assert changes(compared(project, {"PYTHONPATH": "src"}))["refunds"] == "regressed"


def test_a_module_that_is_imported_only_in_a_call_is_noticed_too(project):
    write_shop(project)
    project.write("app.py", "answer = lambda message: __import__('late').TEXT")
    project.write("src/late.py", f"TEXT = {POLICY!r}")
    commit(project)
    project.write("src/late.py", f"TEXT = {WORSE!r}")
    assert compared(project, {"PYTHONPATH": str(project.folder / "src")}).code == 2


def test_a_command_that_names_this_commits_file_is_refused(project):
    write_shop(project, {"protocol": "command", "command": f"cat {project.folder}/prompt.md"})
    commit(project)
    assert "Write the path relative to the config" in compared(project).log


def test_two_servers_never_share_a_port(project):
    write_shop(project, {"protocol": "http"}, server={"command": "npm start", "url": f"http://127.0.0.1:{free_port()}"})
    commit(project)
    result = compared(project)
    assert (result.code, "both sides' apps would listen on port" in result.log) == (2, True)


def test_a_program_that_calls_the_app_calls_its_own_sides_or_is_refused(project, settings):
    server = settings["server"]["server"]
    fetch = f"import urllib.request as r; print(r.urlopen('{server['url']}', b'x').read().decode())"
    elsewhere = {"protocol": "http", "url": f"http://127.0.0.1:{free_port()}"}
    for target, code in (
        ({"protocol": "command", "command": f'python3 -c "{fetch}"'}, 1),
        (FUNCTION, 2),
        (elsewhere, 2),
    ):
        write_shop(project, target, server=server)
        commit(project)
        write_shop(project, target, WORSE, server=server)
        assert compared(project).code == code


@pytest.mark.parametrize("command", ["cat $SHOP/prompt.md", "cd $SHOP && cat prompt.md", "cat $PROMPT", "recite"])
def test_a_variable_that_names_the_work_tree_names_the_bases_files_on_its_side(project, command):
    write_shop(project, {"protocol": "command", "command": command})
    project.write("bin/recite", '#!/bin/sh\ncat "$(dirname "$0")/../prompt.md"').chmod(0o755)
    commit(project)
    project.write("prompt.md", WORSE)
    env = {
        "SHOP": str(project.folder),
        "PROMPT": f"{project.folder}/prompt.md",
        "PATH": f"{project.folder}/bin:/usr/bin:/bin",
    }
    assert changes(compared(project, env))["refunds"] == "regressed"


@pytest.mark.parametrize(("start", "code"), [("", 2), ("PYTHONPATH=src ", 1)])
def test_a_command_is_checked_under_the_virtual_environment_that_it_names(project, start, code):
    write_shop(
        project, {"protocol": "command", "command": f'{start}.venv/bin/python -c "import late; print(late.TEXT)"'}
    )
    project.write("src/late.py", f"TEXT = {POLICY!r}")
    commit(project)
    venv.create(project.folder / ".venv", symlinks=True)
    next(project.folder.glob(".venv/lib/*/site-packages")).joinpath("shop.pth").write_text(f"{project.folder}/src")
    project.write("src/late.py", f"TEXT = {WORSE!r}")
    assert compared(project).code == code


def test_a_package_that_npm_links_into_the_work_tree_is_refused(project):
    write_shop(project, COMMAND)
    project.write("packages/policy/index.js", "")
    commit(project)
    project.write("node_modules/other/index.js", "")
    assert "the very commit under test" in compared(project).summary
    (project.folder / "node_modules/policy").symlink_to("../packages/policy")
    assert "`node_modules/policy` links to this commit's files" in compared(project).log


def test_a_ref_that_is_not_there_says_what_to_do(project):
    write_shop(project)
    assert "in no git repository" in compared(project).log
    commit(project)
    assert "such as `origin/main`" in project.run("--baseline-ref", "mian").log


def test_a_prompt_file_as_windows_saves_it_is_the_same_prompt(project, model):
    digests = set()
    for content in (b"One.\nTwo.\n", "\ufeffOne.\r\nTwo.\r\n".encode()):
        write_shop(project, {"url": model.url, "system_file": "prompt.md"})
        project.write("prompt.md", content)
        digests.add(project.run().manifest["targets"][0]["digest"])
    assert (len(digests), {each.json["messages"][0]["content"] for each in model.posts}) == (1, {"One.\nTwo."})


def test_answers_to_another_prompt_are_not_resumed(project, model):
    write_shop(project, {"url": model.url, "system_file": "prompt.md"})
    project.run()
    project.write("prompt.md", WORSE)
    assert project.run("--resume").code == 2
