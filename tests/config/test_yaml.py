"""evalgate.yml as people type it."""

import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from evalgate.base.errors import UsageError
from evalgate.config.file_model import typed
from evalgate.config.yaml_source import parse_yaml

CONFIG = """\
target:
  url: http://127.0.0.1:9
evals:
  - id: a
    send: Grüße
    assert:
      - contains: x
"""


@pytest.fixture
def validate(project):
    def validate(content):
        project.config(content.encode() if isinstance(content, str) else content)
        return project.evalgate("validate")

    return validate


def parsed(text):
    return parse_yaml(text, Path("a.yml")).value


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace(": ", ":\t").replace("\n", "\t\n\t\n").encode(),
        lambda text: f"%YAML 1.2\n---\n{text}---\n".encode(),
        lambda text: json.dumps(parsed(text), indent="\t").encode(),
    ],
    ids=["bom", "utf-16", "windows-1252", "tabs", "markers", "json"],
)
def test_a_config_runs_however_it_was_saved(project, agent, save):
    project.config(save(CONFIG.replace("contains: x", "equals: Grüße")))
    assert project.run("--url", agent.url).code == 0
    assert agent.messages == ["Grüße"]


def test_plain_scalars_are_sent_and_compared_as_typed(project, agent):
    scalars = [
        "007",
        "1.10",
        "Yes",
        "no",
        "1e3",
        "0x1F",
        "1_000",
        "12:30",
        "2024-01-01",
        "+1",
        "a\tb",
        "a \u2028 b\x85c",
    ]
    evals = (f"- id: {n}\n  send: {each}\n  assert:\n  - equals: {each}\n" for n, each in enumerate(scalars))
    project.config(f"concurrency: 1\nevals:\n{''.join(evals)}".encode())
    assert project.run("--url", agent.url).code == 0
    assert agent.messages == scalars


def test_only_plain_scalars_become_numbers_and_truth_values():
    assert typed(parsed("[4, '4', !!str 4, true, !!str true, Yes, ~]")) == [4, "4", "4", True, "true", "Yes", None]


def test_anchors_and_merges():
    document = parse_yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  <<: [*a, *b]\n  x: 3\n", Path("a.yml"))
    assert document.value["c"] == {"x": "3", "y": "1", "z": "2"}
    assert [document.line(("c", key)) for key in "xyz"] == [5, 1, 2]


@pytest.mark.parametrize(
    ("old", "new", "line", "advice"),
    [
        ("Grüße", "{{ input }}", 5, 'Write `send: "{{ input }}"`'),
        ("Grüße", "{{ a }}, {{ b }}?", 5, 'Write `send: "{{ a }}, {{ b }}?"`'),
        ("Grüße", '{{ row["a b"] }}', 5, """Write `send: '{{ row["a b"] }}'`"""),
        ("contains: x", "equals: {a: {{ b }}}", 7, 'Write `a: "{{ b }}"`'),
        ("x\n", "x\ngate:\n  thresholds:\n    contains: >=0.9\n", 10, 'Write `contains: ">=0.9"`'),
        ("x\n", "x\ngate:\n  thresholds: {a: '>=1', contains: >=0.9}\n", 9, 'Write `contains: ">=0.9"`'),
        ("contains: x", "equals: >5", 7, 'Write `equals: ">5"`'),
        ("url:", "headers: {A: Bearer ${T}}\n  url:", 2, 'Write `A: "Bearer ${T}"`'),
        ("contains: x", "contains: #ff0000", 7, 'the value is empty. If the rest belongs to it, write "#ff0000"'),
        ("Grüße", "Order: 42", 5, "holds a colon"),
        ("Grüße", "'it's'", 5, "goes on after its closing quote"),
        ("Grüße", '"open', 5, "never closed"),
        ("Grüße", "@you", 5, "starts with `@`"),
        ("Grüße", "*bold*", 5, "starts an alias"),
        ("Grüße", "&amp; more", 5, "YAML anchor"),
        ("Grüße", "!important", 5, "YAML tag"),
        ("Grüße", "!!python/name:os.getcwd", 5, "YAML tag"),
        ("Grüße", "a\x1b[0m", 5, "U+001B"),
        ("Grüße", "a\n    send: b", 6, "already set on line 5"),
        ("contains: x", 'matches: "\\d+"', 7, "in single quotes"),
        ("contains: x", "matches: [a-z]+", 7, "starts with `[`"),
        ("contains: x", "equals: {order:42}", 7, "needs a space after its colon"),
        ("contains: x", "equals: [a, b", 7, "not closed"),
        ("  url", "\turl", 2, "indented with a tab"),
        ("send: ", "send:\xa0", 5, "no-break space"),
        ("evals:", "<<<<<<< HEAD\nevals:", 3, "merge conflict"),
        ("evals:", "---\nevals:", 4, "second document"),
        ("contains: x", "contain: x", 7, "unknown key `contain`. Did you mean `contains`?"),
        ("contains: x", "not_contains: x", 7, "with `not: true` beside it"),
        ("contains: x", "type: contains", 7, "as in `contains: Paris`"),
        ("contains: x", "contains:x", 7, "space after the colon"),
        ("contains: x", "succeded", 7, "Did you mean `succeeded`?"),
        ("- contains", "contains", 6, "with `-` before each item"),
        ("send", "prompt", 5, "Did you mean `send`?"),
        ("evals", "tests", 3, "Did you mean `evals`?"),
        ("x\n", "x\n        critical: true\n", 8, "belongs further out"),
        ("x\n", "x\nmin_pass_rate: 0.9\n", 8, "belongs under `gate`"),
        ("x\n", "x\ngate: {min_pass_rate: 95%}\n", 8, "Write 95% as 0.95"),
        ("x\n", "x\ntimeout: 30s\n", 8, "times are in seconds"),
        ("x\n", "x\nrepeats: 0\n", 8, "nothing would run"),
    ],
)
def test_a_typical_mistake_is_named_with_its_line_and_its_cure(validate, old, new, line, advice):
    run = validate(CONFIG.replace(old, new))
    assert run.code == 2
    assert advice in next(said for said in run.log.splitlines() if f"evalgate.yml:{line}: " in said)


def test_all_mistakes_are_reported_at_once(validate):
    more = "  - {id: b, dataset: none.csv, assert: [succeeded]}\n  - {id: c, send: '{{ a', assert: [succeeded]}\n"
    run = validate(CONFIG.replace("url", "ulr").replace("contains", "contain") + more + "retries: many\n")
    for place in ("evalgate.yml:2:", "evalgate.yml:7:", "none.csv:", "evalgate.yml:9:", "evalgate.yml:10:"):
        assert place in run.log


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Grüße", "Where is order #42?", 'write "Where is order #42?"'),
        ("Grüße", "“Hello”", "curly quotes"),
        ("contains: x", "contains_any: [1,200, twelve hundred]", "also in 1,200"),
        ("contains: x", 'matches: "\\bword\\b"', "is a backspace"),
        ("contains: x", "contains: order #42", "`#` starts a comment"),
        ("contains: x", "{called_tool: a, with: {b: “c”}, not: true}", "curly quotes"),
    ],
)
def test_a_message_or_an_expected_value_that_yaml_may_have_misread_is_refused(validate, old, new, cause):
    run = validate(CONFIG.replace(old, new))
    assert run.code == 2
    assert cause in run.log


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("contains: x", "max_tool_calls: 3 #enough", "`#` starts a comment"),
        ("contains: x", "{contains: x, not: true}", "an empty reply would pass eval `a`"),
        ("contains: x", "matches: .*", "an empty reply would pass eval `a`"),
    ],
)
def test_what_is_valid_but_hardly_meant_is_a_warning(validate, old, new, warning):
    run = validate(CONFIG.replace(old, new))
    assert run.code == 0
    assert warning in run.log


@pytest.mark.parametrize("value", ["hello  # a comment", "'order #42'", "C#", "&a x\n    description: &a y"])
def test_what_is_meant_gets_no_warning(validate, value):
    assert validate(CONFIG.replace("Grüße", value)).log.startswith("evalgate.yml is valid")


def bomb(first, levels):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(levels))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (bomb("x", 30), "1,000,000 values"),
        (bomb("x" * 20_000, 4), "100 MiB"),
        ("&a [*a]", "64 levels"),
        ("&a {<<: *a}", "64 levels"),
        ("- " * 5000 + "x", "64 levels"),
        ("[" * 5000, "64 levels"),
    ],
    ids=range(6),
)
def test_limits_are_named(text, limit):
    with pytest.raises(UsageError, match=limit):
        parsed(text)


TEXTS = st.text(st.sampled_from("a1.: #-'\"\\\n\t{}[],&*é😀\u2028\x85"), max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-999, 999) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(VALUES), st.booleans(), st.sampled_from([None, 2, "\t"]))
def test_json_reads_as_json(value, escaped, indent):
    assert typed(parsed(json.dumps(value, ensure_ascii=escaped, indent=indent))) == value


@given(
    st.dictionaries(
        st.sampled_from("abc"),
        VALUES.filter(lambda value: ascii(value).count("\\u2028") + ascii(value).count("\\x85") == 0),
    )
)
def test_what_a_yaml_library_wrote_is_read_back(value):
    text, writer = io.StringIO(), YAML(typ="safe", pure=True)
    writer.default_flow_style = False
    writer.dump(value, text)
    assert typed(parsed(text.getvalue())) == value


@settings(max_examples=150)
@given(st.integers(0, len(CONFIG)), st.integers(0, 6), st.text("\n\t :-#'\"{}[]&*!|>%?<,\\a1", max_size=4))
def test_any_slip_of_the_hand_is_valid_or_explained(validate, start, length, typed_in):
    run = validate(CONFIG[:start] + typed_in + CONFIG[start + length :])
    assert (run.code, "is valid" in run.log, "error: " in run.log) in [(0, True, False), (2, False, True)]
