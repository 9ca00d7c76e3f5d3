"""What of a command's output is its answer."""

import json

import pytest

from evalgate.base.errors import AttemptFailed
from evalgate.targets.command_output import answer_in

ROW = {"input": "Capital?", "reply": "Canberra"}
REQUEST = {"message": "Capital?", "messages": [{"role": "user", "content": "Capital?"}], "session": "s-1", "row": ROW}


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ('working... {"reply": "Sydney", "context": ["Canberra"]}', "a line of its own"),
        ('{"answer": "Sydney", "context": ["Canberra"]}', "under `reply`"),
        ('{"Reply": "Sydney", "Context": ["Canberra"]}', "under `reply`"),
        ('{"text": "Sydney", "toolCalls": [{"name": "Canberra"}]}', "under `reply`"),
        (json.dumps(ROW), "its own request"),
        ('{"result": {"reply": "Sydney"}}', "under `reply`"),
        ('{"answer": null, "error": "busy"}', "under `reply`"),
        ("{'reply': 'Sydney', 'context': ['Canberra']}", "as JSON"),
        ("{\n  reply: 'Sydney',\n  tool_calls: [ [Object] ]\n}", "as JSON"),
        ('{"reply": "Sydney", "context": ["Canb', "as JSON"),
        (json.dumps(json.dumps({"reply": "Sydney"})), "as JSON"),
        ('{"reply": "Syd"}\n{"reply": "ney"}', "several mappings"),
        (f"got {REQUEST}\nSydney", "its own request"),
        (f"{json.dumps(REQUEST, indent=0)}\nSydney", "its own request"),
        ("{ message: 'Capital?', session: 's-1', row: [Object] }\nSydney", "its own request"),
        (f"{json.dumps(ROW)}\nSydney", "its own request"),
        (f"{REQUEST['messages']}\nSydney", "its own request"),
        (" \n\n", "printed nothing"),
        ("undefined\n", "a missing value"),
        ("Loaded .env\nundefined\n", "a missing value"),
        ("{}\n", "a missing value"),
        ('Sydney\n{"level": "info", "reply": "sent"}', "under `reply`"),
        ('Sydney\n{"event": "done", "reply": "sent"}', "under `reply`"),
        ("[object Promise]\n", "a missing value"),
        ("<coroutine object answer at 0x7f00>\n", "a missing value"),
        ("Café".encode("latin-1"), "UTF-8"),
        ("Sydney".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_output_that_is_not_understood_is_no_answer(printed, cause):
    with pytest.raises(AttemptFailed, match=cause):
        answer_in(printed if isinstance(printed, bytes) else printed.encode(), REQUEST)


@pytest.mark.parametrize(
    "printed",
    [
        "You asked: Capital? In this context: Sydney, reply: soon.",
        "Your ticket is s-1.",
        '{"city":"Sydney"}',
        "Write:\n```js\nrun({ context: ctx })\n```",
        "None of them.",
        "Allergens:\nNone",
    ],
)
def test_other_output_is_the_reply_as_it_was_printed(printed):
    assert answer_in(f"{printed}\n".encode(), REQUEST) == printed


@pytest.mark.parametrize(
    ("printed", "answer"),
    [
        (f'got {REQUEST}\n{json.dumps(ROW)}\n{{"reply": "Sydney"}}', {"reply": "Sydney"}),
        ('\ufeff{"reply": "A", "context": [{"page": NaN}]}', {"reply": "A", "context": [{"page": None}]}),
        ("Syd\x1b[1mney\x1b[0m", "Sydney"),
        ("Syd\x1b(B\x1b[38:5:1m\x1b]8;;file:a\x1b\\ney", "Sydney"),
        ('{"reply": "A", "level": "easy"}', {"reply": "A", "level": "easy"}),
        ('[{"type": "text", "text": "A"}]', {"reply": [{"type": "text", "text": "A"}]}),
    ],
)
def test_a_mapping_or_a_message_is_read(printed, answer):
    assert answer_in(printed.encode(), REQUEST) == answer
