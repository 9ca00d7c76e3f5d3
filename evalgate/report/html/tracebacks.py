"""Where the team's code failed in an attempt: its file, line and source, what it printed, and the traceback."""

from markupsafe import Markup

from evalgate.base.records import Attempt, ExternalTest
from evalgate.report.html.markup import excerpt, labelled
from evalgate.report.misses import place_of, traceback_of


def code_details(attempt: Attempt, length: int) -> Markup:
    test = attempt.test or ExternalTest()
    texts = {
        "Vars": test.variables,
        "Failed at": place_of(test),
        "Source": test.source,
        "Printed": test.printed,
        "Traceback": traceback_of(attempt),
    }
    return labelled({label: excerpt(text, length) for label, text in texts.items() if text})
