"""Addresses within the report. Its script reads them; without scripts, a case's is the id of its conversation."""

from urllib.parse import quote

from evalgate.base.json_values import digest_of

_LONGEST_NAME = 200


def row_name(case_id: str) -> str:
    if len(case_id) <= _LONGEST_NAME:
        return case_id
    return f"{case_id[: _LONGEST_NAME - 9]}…{digest_of(case_id)[:8]}"


def case_anchor(case_id: str) -> str:
    return "case=" + quote(row_name(case_id), errors="replace")


def cause_anchor(number: int) -> str:
    return f"show=cause-{number}"
