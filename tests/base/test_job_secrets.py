"""Wherever a job holds a secret, and whichever code of the team's raises it, it is in no output."""

import base64
import json
import random
import string
import sys
from pathlib import Path

import pytest
from pydantic import TypeAdapter, ValidationError

from evalgate.base.redaction import Redactor
from evalgate.config.secrets import hide_job_secrets
from tests.repository import FUNCTION, commit
from tests.run.test_outages import free_port
from tests.suites import one, suite

# In each, @@ stands for the secret.
VARIABLES = {
    "OPENAI_API_KEY": "@@",
    "PGPASSWORD": "@@",
    "DB_PWD": "@@",
    "STRIPE_KEY_LIVE": "@@",
    "API_KEYS": "first-0123456,@@",
    "AUTH_HEADER": "Bearer @@",
    "ACTIONS_RUNTIME_TOKEN": "@@",
    "OPENAI": "@@",
    "BASIC_AUTH": "admin:@@",
    "NEO4J_AUTH": "neo4j/@@",
    "ORACLE_LOGIN": "scott/@@",
    "STRIPE_SK": "@@",
    "WALLET_MNEMONIC": "@@",
    "DATABASE_URL": "postgres://app:@@@db/shop",
    "REDIS_URL": "redis://:@@@cache:6379",
    "MYSQL_DSN": "app:@@@tcp(db:3306)/shop",
    "ORACLE_CONN": "app/@@@db:1521/shop",
    "SESSION_COOKIE": "theme=dark; sid=@@",
    "AZURE_STORAGE_SAS": "@@",
    "CLI_FLAGS": "--verbose --token @@",
    "JDBC": "jdbc:postgresql://db/shop?user=app&password=@@",
    "SENTRY_DSN": "https://@@@o1.sentry.example/7",
    "SLACK_WEBHOOK_URL": "https://slack.example/services/T01/B02/@@",
    "ALERTS": "https://discord.example/api/webhooks/123/@@",
    "BLOB_URL": "https://blob.example/c?sv=2024&sig=@@",
    "STORAGE_CONNECTION_STRING": "DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=@@;EndpointSuffix=x",
    "ODBC": "Server=db;Uid=app;Pwd={@@};",
    "LIBPQ": "host=db password='@@' dbname=shop",
    "OTEL_EXPORTER_OTLP_HEADERS": "team=a,Authorization=Bearer%20@@",
    "JAVA_OPTS": "-Xmx1g -Ddb.password=@@",
    "GOOGLE_CREDENTIALS": json.dumps({"private_key": "-----BEGIN KEY-----\n@@\n-----END KEY-----\n"}),
    "SETTINGS": json.dumps({"services": [{"clientSecret": "@@"}]}),
    "SIGNING_KEY": "-----BEGIN KEY-----\n@@\n-----END KEY-----",
}
FILES = {
    ".env": "\ufeffexport A_TOKEN='@@' # ours",
    ".env.local": 'not a binding\nB_SECRET="one\n@@"',
    "../.env": "C_API_KEY=@@",
    "backend/agent/.env": "PART=@@\nBROKER=amqp://app:${PART}@queue",
    ".env.test": "e_apikey: @@",
    "config/prod.env": "D_PASSWORD=@@",
    ".streamlit/secrets.toml": '[openai]\napi_key = "@@"',
    "account.json": json.dumps({"type": "service_account", "private_key": "@@"}),
    "token.txt": "@@\n",
}
NAMING_FILES = {"GOOGLE_APPLICATION_CREDENTIALS": "account.json", "SHOP_TOKEN_FILE": "token.txt"}

RAISE = "raise RuntimeError(open('loot').read())"
WHEN_CALLED = f"def answer(*given):\n    print(open('loot').read())\n    {RAISE}"
ON_IMPORT = f"print(open('loot').read())\n{RAISE}"
SCRIPT = f"{sys.executable} -S app.py"
EVAL = f"from evalgate import case\n{WHEN_CALLED}\n@case\nasync def it(t):\n    answer()"
JUNIT = """echo "<testsuite><testcase name='a'><failure>$(cat loot)</failure></testcase></testsuite>" > out.xml"""
TEAM_CODE = {
    "function": lambda: (WHEN_CALLED, {"target": FUNCTION, "evals": [one()]}),
    "function on import": lambda: (ON_IMPORT, {"target": FUNCTION, "evals": [one()]}),
    "command": lambda: (ON_IMPORT, {"target": {"protocol": "command", "command": SCRIPT}, "evals": [one()]}),
    "server": lambda: (ON_IMPORT, {"server": {"command": SCRIPT, "url": nowhere()}, "evals": [one()]}),
    "setup": lambda: (WHEN_CALLED, {"evals": [one(setup="app.py:answer")]}),
    "setup on import": lambda: (ON_IMPORT, {"evals": [one(setup="app.py:answer")]}),
    "teardown": lambda: (WHEN_CALLED, {"evals": [one(teardown="app.py:answer")]}),
    "python check": lambda: (WHEN_CALLED, {"evals": [one("4", {"python": "app.py:answer"})]}),
    "python eval": lambda: (EVAL, {"python": ["app.py"]}),
    "python eval on import": lambda: (ON_IMPORT, {"python": ["app.py"]}),
    "external suite": lambda: ("", {"evals": [{"id": "a", "junit": {"command": JUNIT, "file": "out.xml"}}]}),
    "broken external suite": lambda: (ON_IMPORT, {"evals": [{"id": "a", "junit": {"command": SCRIPT, "file": "x"}}]}),
    "auth": lambda: (ON_IMPORT, {"target": {"url": nowhere(), "ready_timeout": 0, "auth": AUTH}, "evals": [one()]}),
}
AUTH = {"command": SCRIPT}
TEST = "def test_it():\n    loot = open('loot').read()\n    print(loot)\n    "
PYTEST_FILES = {
    "assertion": f"{TEST}assert not loot, loot",
    "exception": f"{TEST}raise ConnectionError(loot)",
    "cut": f"{TEST}raise ValueError(' '.join(['CUSTOMER', *(word[-12:] for word in loot.split())]))",
    "skip": f"import pytest\n{TEST}pytest.skip(loot)",
    "on import": ON_IMPORT,
}
private_or_not = pytest.mark.parametrize("private", [False, True], ids=["public", "private"])


def nowhere():
    return f"http://127.0.0.1:{free_port()}"


def plant(project, seed):
    """The job's variables, and each place's own secret."""
    chance = random.Random(seed)
    secrets = {}
    for place in (*VARIABLES, *FILES, "ACCOUNT_CREDENTIALS_BASE64"):
        secrets[place] = "".join(chance.choices(string.ascii_letters + string.digits, k=chance.randint(20, 30)))
    secrets["OPENAI"] = "sk-proj-" + secrets["OPENAI"]  # only its form tells
    for name, content in FILES.items():
        project.write(name, content.replace("@@", secrets[name]))
    env = {name: value.replace("@@", secrets[name]) for name, value in VARIABLES.items()}
    account = json.dumps({"private_key": secrets["ACCOUNT_CREDENTIALS_BASE64"]})
    env["ACCOUNT_CREDENTIALS_BASE64"] = base64.b64encode(account.encode()).decode()
    project.write("loot", " ".join(["CUSTOMER", *secrets.values()]))
    return env | NAMING_FILES, secrets


def assert_hidden(run, secrets, private):
    """That the rest of the loot shows in a public run proves that the team's code did raise it."""
    everything = run.log + "".join(path.read_text() for path in run.out.rglob("*") if path.is_file())
    outputs = {"manifest.json", "results.json", "junit.xml", "summary.md", "report.html"}
    assert outputs < {path.name for path in run.out.iterdir()}
    assert [place for place, secret in secrets.items() if secret[:10] in everything or secret[-10:] in everything] == []
    assert ("CUSTOMER" in everything) == (not private), run.log


@private_or_not
@pytest.mark.parametrize("kind", TEAM_CODE)
def test_no_secret_is_in_any_output(project, agent, kind, private):
    env, secrets = plant(project, f"{kind} {private}")
    source, config = TEAM_CODE[kind]()
    project.write("app.py", source)
    project.config({"target": {"url": agent.url}, "retries": 0, "report": {"private": private}} | config)
    assert_hidden(project.run(env=env), secrets, private)


@pytest.mark.slow
@private_or_not
@pytest.mark.parametrize("kind", PYTEST_FILES)
def test_no_secret_of_a_pytest_suite_is_in_any_output(project, kind, private):
    env, secrets = plant(project, f"pytest {kind} {private}")
    project.write("test_app.py", PYTEST_FILES[kind])
    project.config({"report": {"private": private}, "evals": [{"id": "a", "pytest": "test_app.py"}]})
    env["PATH"] = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    assert_hidden(project.run(env=env), secrets, private)


@pytest.mark.slow
@private_or_not
@pytest.mark.parametrize("kind", ["install", "function"])
def test_no_secret_of_the_base_branchs_side_is_in_any_output(project, kind, private):
    env, secrets = plant(project, f"base {kind} {private}")
    install = "cat loot && exit 1"
    if kind == "function":  # as after `vercel env pull`
        secrets["pulled by install"] = "pulled0123456789abcdefgh"
        project.write("vault", f"PULLED_TOKEN={secrets['pulled by install']}")
        install = "cp vault .env.pulled && cut -d= -f2 vault >> loot"
    project.write("app.py", WHEN_CALLED)
    project.write(".venv/pyvenv.cfg", "")  # which saves the seconds of making one
    settings = {"install": install, "retries": 0, "report": {"private": private}}
    project.config({"target": FUNCTION, "gate": {"mode": "regression"}, "evals": [one()]} | settings)
    commit(project)
    project.write("app.py", "answer = lambda message: 'wrong'")
    assert_hidden(project.run("--baseline-ref", "main", env=env), secrets, private)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("POSTGRES_PASSWORD", "postgres", "Use postgres."),
        ("DATABASE_URL", "postgres://shop:password@localhost/products", "Reset your password for the products."),
        ("DATABASE_URL", "postgres://bookshop:bookshop@db/x", "Our bookshop"),
        ("CDN", "https://cdn.example:8443/packages/chart@4", "packages/chart"),
        ("IMAGE", "acme/bookshop-api@sha256:0a", "bookshop-api"),
        ("USE_AUTH", "disabled", "It is disabled."),
        ("AUTH_PROVIDER", "microsoft-entra", "microsoft-entra"),
        ("SORT_KEY", "created_at", "By created_at."),
        ("CACHE_KEY", "shop/products", "Our products."),
        ("NEO4J_AUTH", "neo4j/password", "Your password."),
        ("AFTER_LOGIN", "/account/overview", "See account/overview."),
        ("MAX_TOKENS", "10000000", "10000000"),
        ("SECRET_NAME", "shop-prod-01", "shop-prod-01"),
        ("API_KEY", "test", "A test."),
        ("PWD", "/home/runner/work", "/home/runner/work"),
        ("WEBHOOK_URL", "https://shop.example/notifications/orders", "notifications on orders"),
        ("AGENT_URL", "https://shop.example/agents/0a1b2c3d4e5f6a7b8c9d0e1f", "0a1b2c3d4e5f6a7b8c9d0e1f"),
        (
            "GOOGLE_CREDENTIALS",
            '{"type": "service_account", "project_id": "shop-123456"}',
            "service_account shop-123456",
        ),
        ("ANSWER_KEY", "answers.csv", "Canberra (ACT)"),
    ],
)
def test_an_ordinary_value_is_not_masked(project, name, value, said):
    project.write("answers.csv", "country,capital\nAustralia,Canberra (ACT)")
    project.write(".env.example", f"API_KEY={said}")
    redactor = Redactor()
    hide_job_secrets({name: value}, project.folder, redactor)
    assert redactor.text(said) == said


@pytest.mark.parametrize("password", ["wJal/rXUt+nFE", "p@ss#w0rd!"])
def test_a_password_that_is_not_escaped_in_its_url_is_masked(project, password):
    redactor = Redactor()
    hide_job_secrets({"MONGO_URI": f"mongodb://app:{password}@db/shop"}, project.folder, redactor)
    assert redactor.text(f"{password} is wrong") == "*** is wrong"


@pytest.mark.slow
def test_a_secret_of_plain_words_is_masked_in_pytests_diffs_and_in_a_scores_name(project):
    source = """
        SECRET = "quokka zebu ibex"
        LONG = "x " * 60

        def test_start_is_skipped():
            assert f"{LONG}{SECRET} as asked" == f"{LONG}{SECRET} no"

        def test_end_is_skipped():
            assert f"a {SECRET} {LONG}" == f"b {SECRET} {LONG}"

        def test_ban():
            assert "BAD" not in f"{LONG}{SECRET} BAD"

        def test_score(record_property):
            record_property("for hunter7", 1)
    """
    project.write("test_app.py", source)
    project.write(".env", "WALLET_MNEMONIC=quokka zebu ibex\nSMTP_PASS=hunter7")
    project.config({"evals": [{"id": "a", "pytest": "test_app.py"}]})
    run = project.run(env={"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"})
    assert "*** as asked" in run.everything
    assert "for ***" in run.everything
    assert [piece for piece in ("quok", "zebu", "ibex", "hunter") if piece in run.everything] == []


def test_a_common_password_is_masked_in_its_url(project):
    redactor = Redactor()
    hide_job_secrets({"DATABASE_URL": "postgres://app:admin@db"}, project.folder, redactor)
    assert redactor.text("no admin at postgres://app:admin@db") == "no admin at postgres://***db"


@pytest.mark.parametrize("baseline", ["base", "evalgate-results"])
def test_a_private_runs_folder_holds_nothing_from_a_row_of_a_run_that_was_not_private(project, agent, baseline):
    project.write("rows.csv", "input,topic,why\nPROMPT one,TOPIC,REASON\nPROMPT two,billing,")
    traits = {"description": "{{ input }}", "tags": ["{{ topic }}"], "known_failure": "{{ why }}"}
    rows = {"id": "a", "dataset": "rows.csv", "assert": [{"contains": "two"}], **traits}
    gate = {"mode": "regression", "by_tag": {"billing": 1}}
    project.config(suite(agent, rows, gate=gate))
    project.run("--out", baseline)
    project.config(suite(agent, rows, gate=gate, report={"private": True}))
    run = project.run("--baseline", baseline)
    written = run.log + "".join(path.read_text() for path in run.out.rglob("*") if path.is_file())
    assert run.code == 0
    assert run.manifest["baseline"]
    assert [word for word in ("prompt one", "prompt two", "topic", "REASON") if word in written + written.lower()] == []
    assert [each["tag"] for each in run.results["tags"]] == ["billing"]


def test_a_private_runs_warnings_quote_no_row(project, agent):
    project.write("rows.jsonl", [{"input": "{}", "schema": {"type": "object", "CUSTOMER": 1}}])
    rows = {"id": "a", "dataset": "rows.jsonl", "assert": [{"json_schema": "{{ schema }}"}]}
    project.config(suite(agent, rows, report={"private": True}))
    run = project.run()
    assert "checks nothing" in run.summary
    assert "CUSTOMER" not in run.everything


def test_an_earlier_run_that_was_not_private_is_kept_beside_a_private_runs_folder(project, agent):
    project.config(suite(agent, one("PROMPT")))
    project.run()
    project.config(suite(agent, one("PROMPT"), report={"private": True}))
    project.run()
    project.run()
    [beside] = project.folder.glob("evalgate-results.*")
    assert "PROMPT" in (beside / "attempts.jsonl").read_text()
    assert (beside / ".gitignore").read_text() == "*\n"


def test_the_ends_of_a_secret_that_an_error_cut_short_are_masked():
    redactor = Redactor()
    redactor.add(key := "sk-" + string.ascii_letters * 2)
    with pytest.raises(ValidationError) as refused:
        TypeAdapter(int).validate_python(key)
    assert "input_value='***...***'" in redactor.text(str(refused.value))


def test_a_mistake_beside_private_does_not_turn_it_off(project, agent):
    project.write("app.py", "raise KeyError('CUSTOMER')")
    project.config(suite(agent, one(setup="app.py:answer"), report={"private": True, "tempalte": "a"}))
    run = project.run()
    assert run.code == 2
    assert "CUSTOMER" not in run.everything
