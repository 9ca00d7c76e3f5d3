"""A cell's value as its number format displays it, in an English locale."""

import calendar
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache, partial

from openpyxl.utils.escape import unescape

_TOKEN = re.compile(
    r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|y+|m+|d+|h+|s+(?:\.0+)?|[0#?.][0#?,.]*(?:e[-+]0+)?|.', re.I
)
_DIGITS = re.compile(r"([0#?,]*?)(?:\.([0#?]*))?(,*)(?:([eE])[-+](0+))?")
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
            return _moment(value, _sections(_LOCAL_DATES[number_format])[0]), _LOCAL_DATE
        try:
            return _moment(value, _sections(number_format)[0]), None
        except ValueError:
            return str(value), _UNKNOWN
    if not isinstance(value, int | float):
        return unescape(str(value)).replace("\r\n", "\n"), None
    number = Decimal(f"{value:.15g}")  # as many digits as a spreadsheet keeps
    try:
        return _number(number, _sections(number_format)), None
    except ValueError:
        return _general(number), _UNKNOWN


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
    if token[0] in '"\\':
        return token[1:].removesuffix('"') if token[0] == '"' else token[1:]
    if token.startswith("[$"):  # a currency and its locale
        return token[2:-1].partition("-")[0]
    if token.startswith(("[<", "[>", "[=")):
        raise ValueError("a condition")
    return "" if token[0] in "[_*" else token  # colours and padding


def _general(number: Decimal) -> str:
    return f"{number:f}" if -10 < number.adjusted() < 21 else f"{number:E}"


def _number(number: Decimal, sections: list[list[str]]) -> str:
    index = 1 if number < 0 and len(sections) > 1 else 2 if number == 0 and len(sections) > 2 else 0
    tokens = sections[index]
    size = abs(number) * 100 ** tokens.count("%")
    patterns = [token for token in tokens if token[0] in "0#?."]
    if "/" in tokens and any("?" in pattern for pattern in patterns):
        raise ValueError("a fraction")
    parts = iter(_grouped(size, patterns) if len(patterns) > 1 else [_digits(size, each) for each in patterns])
    text = "".join(
        next(parts) if token in patterns else _general(size) if token.lower() in ("general", "@") else _literal(token)
        for token in tokens
    ).strip()
    return f"-{text}" if number < 0 and index == 0 and re.search("[1-9]", text) else text


def _digits(size: Decimal, pattern: str) -> str:
    if not (match := _DIGITS.fullmatch(pattern)):
        raise ValueError("not a pattern of digits")
    whole, decimals, thousands, letter, exponent = match.groups("")
    size = size.scaleb(-3 * len(thousands))
    power = ""
    if letter:
        if len(whole) != 1:
            raise ValueError("engineering notation")
        shift = Context(len(decimals) + 1, ROUND_HALF_UP).plus(size).adjusted() if size else 0
        size, power = size.scaleb(-shift), f"{letter}{shift:+0{len(exponent) + 1}}"
    before, _, after = f"{size.quantize(Decimal(1).scaleb(-len(decimals)), context=_EXACT):f}".partition(".")
    before = before.lstrip("0").zfill(whole.count("0"))
    if "," in whole:
        before = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", before)
    after = after.rstrip("0").ljust(decimals.count("0"), "0")
    return f"{before}{'.' if '.' in pattern else ''}{after}{power}"


def _grouped(size: Decimal, patterns: list[str]) -> list[str]:
    """For a format such as 000-00-0000, whose places are filled from the right."""
    if "".join(patterns).strip("0#"):
        raise ValueError("more than places for digits")
    rest, parts = _digits(size, "".join(patterns)), []
    for pattern in reversed(patterns[1:]):
        rest, part = rest[: -len(pattern)], rest[-len(pattern) :]
        parts.append(part)
    return [rest, *reversed(parts)]


def _moment(value: date | time | timedelta, tokens: list[str]) -> str:
    codes = [token.lower() for token in tokens]
    if "general" in codes or {"[$-f800]", "[$-f400]", "[$-x-sysdate]", "[$-x-systime]"} & set(codes):
        raise ValueError("the computer's own format")
    if isinstance(value, timedelta):
        if value < timedelta():
            raise ValueError("a negative time")
        moment = datetime.min + value
    elif isinstance(value, time):
        moment = datetime.combine(date.min, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    is_unit = re.compile(r"\[?[ymdhs]+(\]|\.|$)").match
    units = [(index, code.lstrip("[")[0]) for index, code in enumerate(codes) if is_unit(code)]
    order = "".join(unit for _, unit in units)
    minutes = {units[match.start()][0] for match in re.finditer("(?<=h)m|m(?=s)", order)}  # elsewhere `m` is the month
    show = partial(_field, moment, half_days="am/pm" in codes)
    return "".join(show(token, is_minute=index in minutes) for index, token in enumerate(tokens)).strip()


def _field(moment: datetime, token: str, *, is_minute: bool, half_days: bool) -> str:
    code, _, decimals = token.lower().partition(".")
    if code == "am/pm":
        return "AM" if moment.hour < 12 else "PM"
    if re.fullmatch(r"\[(h+|m+|s+)\]", code):  # time elapsed
        seconds = int((moment - datetime.min).total_seconds())
        return str(seconds // {"h": 3600, "m": 60, "s": 1}[code[1]]).zfill(len(code) - 2)
    if not code or code[0] not in "ymdhs":
        return _literal(token)
    if code[0] == "y":
        return f"{moment.year:04}"[-2 if len(code) <= 2 else 0 :]
    if len(code) > 2 and code[0] in "md":
        name = calendar.month_name[moment.month] if code[0] == "m" else calendar.day_name[moment.weekday()]
        return name[: {3: 3, 5: 1}.get(len(code))]
    hour = (moment.hour % 12 or 12) if half_days else moment.hour
    numbers = {"m": moment.minute if is_minute else moment.month, "d": moment.day, "h": hour, "s": moment.second}
    number = numbers[code[0]]
    return str(number).zfill(len(code)) + f".{moment.microsecond:06}"[: len(decimals) + 1 if decimals else 0]
