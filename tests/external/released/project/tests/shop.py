from dataclasses import dataclass

import pytest

REPLY = "Refunds within 30 days."


@dataclass
class Row:
    must_contain: str


@pytest.mark.skipif(not REPLY, reason="no agent")
@pytest.mark.parametrize("row", [Row("free"), Row("30 days")])
def test_reply(row):
    assert row.must_contain in REPLY
