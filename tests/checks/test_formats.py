import pytest

from evalgate.checks.formats import format_checker


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("date-time", ["2024-02-29T10:00:00.5+01:00"], ["2023-02-29T10:00:00Z", "2024-01-01T10:00:00", "soon"]),
        ("time", ["23:59:60Z"], ["24:00:00Z", "10:00"]),
        ("duration", ["P1Y2DT3M", "P2W", "PT0.5S"], ["P", "P1DT", "3 days"]),
        ("hostname", ["a-1.example"], ["-a.example", "a b", "a." * 130 + "a"]),
        ("uri", ["https://a.example/b%20c?d#e", "urn:a:b"], ["/a", "https://a.example/b c", "https://é.example"]),
        ("uri-reference", ["../a?b"], ["a b", "%zz"]),
        ("iri", ["https://é.example"], ["é"]),
        ("iri-reference", ["é"], ["é é"]),
        ("uri-template", ["/a/{b}{?c}"], ["/a/{b"]),
        ("json-pointer", ["", "/a~1b/0"], ["a", "/~2"]),
        ("relative-json-pointer", ["0#", "1/a"], ["/a", "01"]),
        ("date", ["2024-01-01"], ["1 May"]),
    ],
)
def test_a_format_is_checked_on_text_alone(name, right, wrong):
    assert [value for value in (*right, 7, *wrong) if format_checker().conforms(value, name)] == [*right, 7]
