"""A cell's value as its number format displays it, in an English locale."""

import calendar
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from openpyxl.utils.escape import unescape

_TOKEN = re.compile(
    r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|y+|m+|d+|h+|s+(?:\.0+)?|[0#?.][0#?,.]*(?:e[-+]0+)?|.', re.I
)
_DIGITS = re.compile(r"([0#?,]*?)(?:\.([0#?]*))?(,*)(?:([eE])[-+](0+))?")
_TIME_UNIT = re.compile(r"\[?[ymdhs]+(\]|\.|$)")
_SYSTEM_FORMATS = {"general", "[$-f800]", "[$-f400]", "[$-x-sysdate]", "[$-x-systime]"}
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)
# The built-in formats, as openpyxl spells them, that each computer shows in its own way.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_LOCAL_DATE = "has a date that each computer shows in its own way, read in the form 2024-12-31"
_UNKNOWN = "has a number format that evalgate cannot show, so its plain value is read"


def displayed(value: object, number_format: str) -> tuple[str, str | None]:
    """The text and, if it may not be what the user sees, why."""
    if isinstance(value, bool):
        return str(value).upper(), None
    if isinstance(value, date | time | timedelta):
        if number_format in _LOCAL_DATES:
            return _format_moment(value, _sections(_LOCAL_DATES[number_format])[0]), _LOCAL_DATE
        try:
            return _format_moment(value, _sections(number_format)[0]), None
        except ValueError:
            return str(value), _UNKNOWN
    if not isinstance(value, int | float):
        return unescape(str(value)).replace("\r\n", "\n"), None
    number = Decimal(f"{value:.15g}")  # as many digits as a spreadsheet keeps
    try:
        return _format_number(number, _sections(number_format)), None
    except ValueError:
        return _format_general(number), _UNKNOWN


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[list[str]]:
    """The tokens for positive numbers, then for negative ones and for zero."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format[:255]):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    """What a token shows that is no placeholder."""
    if token[0] == '"':
        return token[1:].removesuffix('"')
    if token[0] == "\\":
        return token[1:]
    if token.startswith("[$"):  # a currency and its locale
        return token[2:-1].partition("-")[0]
    if token.startswith(("[<", "[>", "[=")):
        raise ValueError("a condition")
    if token[0] in "[_*":  # colours and padding
        return ""
    return token


def _format_general(number: Decimal) -> str:
    if -10 < number.adjusted() < 21:
        return f"{number:f}"
    return f"{number:E}"


def _format_number(number: Decimal, sections: list[list[str]]) -> str:
    has_negative_section = len(sections) > 1
    if number < 0 and has_negative_section:
        tokens = sections[1]
    elif number == 0 and len(sections) > 2:
        tokens = sections[2]
    else:
        tokens = sections[0]
    size = abs(number) * 100 ** tokens.count("%")
    patterns = [token for token in tokens if token[0] in "0#?."]
    if "/" in tokens and any("?" in pattern for pattern in patterns):
        raise ValueError("a fraction")

    digit_groups = iter(_fill_patterns(size, patterns))
    parts = []
    for token in tokens:
        if token in patterns:
            parts.append(next(digit_groups))
        elif token.lower() in ("general", "@"):
            parts.append(_format_general(size))
        else:
            parts.append(_literal(token))
    text = "".join(parts).strip()
    if number < 0 and not has_negative_section and re.search("[1-9]", text):  # never "-0.00"
        return f"-{text}"
    return text


def _fill_patterns(size: Decimal, patterns: list[str]) -> list[str]:
    """The digits for each pattern. A format such as 000-00-0000 has several, which are filled from the right."""
    if not patterns:
        return []
    joined_pattern = "".join(patterns)
    if len(patterns) > 1 and joined_pattern.strip("0#"):
        raise ValueError("more than places for digits")
    digits = _format_digits(size, joined_pattern)
    groups = []
    for pattern in reversed(patterns[1:]):
        groups.append(digits[-len(pattern) :])
        digits = digits[: -len(pattern)]
    return [digits, *reversed(groups)]


def _format_digits(size: Decimal, pattern: str) -> str:
    """For a pattern such as `#,##0.00` or `0.0E+00`."""
    match = _DIGITS.fullmatch(pattern)
    if not match:
        raise ValueError("not a pattern of digits")
    whole_places, decimal_places, trailing_commas, exponent_letter, exponent_places = match.groups("")
    size = size.scaleb(-3 * len(trailing_commas))  # each divides by a thousand

    exponent = ""
    if exponent_letter:
        if len(whole_places) != 1:
            raise ValueError("engineering notation")
        power = 0
        if size:
            power = Context(len(decimal_places) + 1, ROUND_HALF_UP).plus(size).adjusted()
        size = size.scaleb(-power)
        exponent = f"{exponent_letter}{power:+0{len(exponent_places) + 1}}"

    rounded = size.quantize(Decimal(1).scaleb(-len(decimal_places)), context=_EXACT)
    whole, _, decimals = f"{rounded:f}".partition(".")
    whole = whole.lstrip("0").zfill(whole_places.count("0"))
    if "," in whole_places:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    decimals = decimals.rstrip("0").ljust(decimal_places.count("0"), "0")
    point = "." if "." in pattern else ""
    return f"{whole}{point}{decimals}{exponent}"


def _format_moment(value: date | time | timedelta, tokens: list[str]) -> str:
    codes = [token.lower() for token in tokens]
    if _SYSTEM_FORMATS.intersection(codes):
        raise ValueError("the computer's own format")
    moment = _as_datetime(value)
    minute_indexes = _minute_indexes(codes)
    twelve_hours = "am/pm" in codes
    parts = []
    for index, token in enumerate(tokens):
        parts.append(_format_field(moment, token, is_minute=index in minute_indexes, twelve_hours=twelve_hours))
    return "".join(parts).strip()


def _as_datetime(value: date | time | timedelta) -> datetime:
    if isinstance(value, timedelta):
        if value < timedelta():
            raise ValueError("a negative time")
        return datetime.min + value
    if isinstance(value, time):
        return datetime.combine(date.min, value)
    if isinstance(value, datetime):
        return value
    return datetime.combine(value, time())


def _minute_indexes(codes: list[str]) -> set[int]:
    """Where `m` means minutes: after hours, or before seconds. Elsewhere it is the month."""
    unit_indexes = [index for index, code in enumerate(codes) if _TIME_UNIT.match(code)]
    units = "".join(codes[index].lstrip("[")[0] for index in unit_indexes)  # such as "ymdhms"
    return {unit_indexes[match.start()] for match in re.finditer("(?<=h)m|m(?=s)", units)}


def _format_field(moment: datetime, token: str, *, is_minute: bool, twelve_hours: bool) -> str:
    code, _, decimal_places = token.lower().partition(".")
    if code == "am/pm":
        return "AM" if moment.hour < 12 else "PM"
    if re.fullmatch(r"\[(h+|m+|s+)\]", code):  # time elapsed
        seconds = int((moment - datetime.min).total_seconds())
        return str(seconds // _SECONDS_IN[code[1]]).zfill(len(code) - 2)
    if not code or code[0] not in "ymdhs":
        return _literal(token)

    unit = code[0]
    if unit == "y":
        year = f"{moment.year:04}"
        return year[-2:] if len(code) <= 2 else year
    if unit == "m" and len(code) > 2:
        return _abbreviate(calendar.month_name[moment.month], code)
    if unit == "d" and len(code) > 2:
        return _abbreviate(calendar.day_name[moment.weekday()], code)

    numbers = {"m": moment.month, "d": moment.day, "h": moment.hour, "s": moment.second}
    if is_minute:
        numbers["m"] = moment.minute
    if twelve_hours:
        numbers["h"] = moment.hour % 12 or 12
    text = str(numbers[unit]).zfill(len(code))
    if decimal_places:
        text += "." + f"{moment.microsecond:06}"[: len(decimal_places)]
    return text


def _abbreviate(name: str, code: str) -> str:
    """`mmm` shows "Jan", `mmmm` "January" and `mmmmm` "J"."""
    if len(code) == 3:
        return name[:3]
    if len(code) == 5:
        return name[:1]
    return name
