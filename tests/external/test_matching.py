"""Which of pytest's rows are the same on both sides."""

from evalgate.suite.matching import KnownCase, match_cases


def rows(*details, name="row", start=0):
    return [KnownCase(f"a::t[{name}{n}]", "e", "same", details=each) for n, each in enumerate(details, start)]


def test_a_row_follows_its_content():
    assert match_cases(rows("new", "a", "b"), rows("a", "b")) == {
        "a::t[row1]": "a::t[row0]",
        "a::t[row2]": "a::t[row1]",
    }


def test_a_row_that_is_edited_in_place_keeps_its_match():
    assert match_cases(rows("a", "weaker"), rows("a", "b"))["a::t[row1]"] == "a::t[row1]"


def test_a_new_row_does_not_take_the_match_of_one_that_stood_in_its_place():
    assert match_cases(rows("b", "new"), rows("a", "b")) == {"a::t[row0]": "a::t[row1]"}


def test_rows_of_unknown_content_match_only_while_their_number_is_the_same():
    assert match_cases(rows("a", "b"), rows(None, None)) == {"a::t[row0]": "a::t[row0]", "a::t[row1]": "a::t[row1]"}
    assert match_cases(rows("new", "a", "b"), rows(None, None)) == {}


def test_the_teams_own_numbers_are_an_identity():
    ours, theirs = rows(None, None, None, name="q", start=1), rows(None, None, name="q", start=1)
    assert match_cases(ours, theirs) == {"a::t[q1]": "a::t[q1]", "a::t[q2]": "a::t[q2]"}
