"""What pytest's JUnit report shows of the row that failed, where the test's name says only its position."""

import ast
import re

from evalgate.producers.external.junit_reports import Entry

_NUMBERED_PARAMETER = re.compile(r"(?<=[\[-])([A-Za-z_]\w*?)\d+(?=[\]-])")
_REPLY_FIELD = re.compile(r"(?!expected).*(actual|output|response|reply|answer|result|latency|cost|usage|time)")


def failed_row(entry: Entry) -> list[str]:
    """Its name without the numbers, and its values. Empty if they are unknown.

    pytest starts a failure with the test's arguments. An object's may hold a reply, so only plain ones count.
    """
    if entry.status != "failed":
        return []
    arguments = entry.problems[0].trace.partition("\n\n")[0]
    values = []
    for name in _NUMBERED_PARAMETER.findall(entry.name):
        printed = re.search(rf"(?:^|, ){name} = (.*?)(?:, \w+ = |$)", arguments, re.M)
        try:
            value = ast.literal_eval(printed[1] if printed else "")
        except (SyntaxError, ValueError, TypeError):
            continue
        if isinstance(value, dict):
            value = {key: item for key, item in value.items() if not _REPLY_FIELD.match(str(key))}
        if isinstance(value, (list, tuple, dict)):
            values.append(repr(value))
    if not values:
        return []
    return [_NUMBERED_PARAMETER.sub(r"\1", entry.name), *values]
