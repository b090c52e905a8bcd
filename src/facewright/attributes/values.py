"""Gives the values in a sheet their canonical spelling."""

import re
import unicodedata
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from facewright.attributes.config import override
from facewright.attributes.vocabulary import ATTRIBUTES, NO, RANGES, VOCABULARIES, WORN, YES
from facewright.data.sheet_headers import plain
from facewright.data.sheets import Sheet
from facewright.errors import UserError

_UNKNOWN = frozenset(["", "na", "n/a", "n.a.", "#n/a", "nan", "null", "\\n", "?", "unknown"])
_FLAGS = dict.fromkeys(["1", "yes", "true", "wahr", "vrai", "verdadero"], YES)
_FLAGS |= dict.fromkeys(["0", "-1", "no", "false", "falsch", "faux", "falso"], NO)
_SHORT_FLAGS = {"y": YES, "t": YES, "n": NO, "f": NO}
_SYNONYMS = {
    "pose": {"frontal": "front", "half profile": "threequarter threequarters", "profile": "side"},
    "race": {
        "black": "african africanamerican",
        "indian": "southasian",
        "latino": "latinohispanic hispanic latina hispanic/latino latino/hispanic",
        "white": "caucasian",
        "other": "others mixed",
    },
    "gender": {"female": "f w woman women", "male": "m man men", "other": "nonbinary diverse x"},
    "hat": {YES: "hat cap", NO: "none nohat"},
    "glasses": {YES: "glasses eyeglasses sunglasses", NO: "none noglasses"},
    "mask": {YES: "mask masked withmask", NO: "none nomask unmasked withoutmask"},
    "scenario": {"controlled": "constrained studio", "wild": "inthewild unconstrained"},
}
_SPELLINGS = {
    attribute: {plain(value): value for value in values}
    | {word: value for value, words in _SYNONYMS[attribute].items() for word in words.split()}
    for attribute, values in VOCABULARIES.items()
}
# In English, then where German, French, Spanish, Italian and Dutch differ.
_MONTHS = [
    "jan ene gen",
    "feb fév",
    "mar mär mrz mrt",
    "apr avr abr",
    "may mai mag mei",
    "jun juin giu",
    "jul juil lug",
    "aug aoû ago",
    "sep set",
    "oct okt ott",
    "nov",
    "dec dez déc dic",
]


def _decimal(text: str) -> str | None:
    """Spell a number one way. 1,234 could be two numbers, and so is left alone."""
    text = text.replace("\u2212", "-").removeprefix("'")
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d\d?)?", text):
        return None
    return f"{round(float(text.replace(',', '.')), 4) + 0:.4f}".rstrip("0").rstrip(".")


def _age(text: str) -> str | None:
    text = re.sub(r"\s*(years?( old)?|yrs?|y)\.?$", "", text.lower().removeprefix("'"))
    span = re.fullmatch(r"(\d+)\s*(?:[-_\u2010-\u2015]|to)\s*(\d+)", text)
    if span := span or re.fullmatch(r"\((\d+),\s*(\d+)\)", text):  # the second is Adience's
        return f"{int(span[1])}-{int(span[2])}"
    if above := re.fullmatch(r"(?:more than|over|above|>=?)\s*(\d+)|(\d+)\s*\+", text):
        return f"{int(above[1] or above[2])}+"
    if below := re.fullmatch(r"(?:less than|under|below|<)\s*([1-9]\d*)", text):
        return f"0-{int(below[1]) - 1}"
    return _decimal(text)


def _span_behind_date(text: str) -> str | None:
    """Give the span of ages that a spreadsheet would have turned into this date, if it is one."""
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    word = re.fullmatch(r"[\d\W]*([^\W\d]{3,9})[\d\W]*", text.lower())
    months = [
        month
        for month, names in enumerate(_MONTHS, 1)
        if word and word[1].startswith(tuple(names.split()))
    ]
    if months and numbers:
        ends = [months[0], numbers[0] % 100]
    elif re.match(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b", text):
        year, *ends = numbers[:3] if numbers[0] > 31 else (numbers[2], *numbers[:2])
        if 1 in ends and year % 10 == 9:  # 10-19, read as October 2019
            ends = [max(ends), year % 100]
        elif 31 < year < 2000:  # a date of birth: a spreadsheet would have put the present year
            return None
    else:
        return None
    return f"{min(ends)}-{max(ends)}"


def _flag(text: str) -> str | None:
    return _FLAGS.get(_decimal(text) or text.casefold())


def _spell(attribute: str, text: str, yes_no: tuple[str, str] | None) -> str | None:
    if plain(text) in _UNKNOWN:
        return None
    tidy = unicodedata.normalize("NFKC", text).rstrip(".")
    if attribute in RANGES:
        return (_age(tidy) if attribute == "age" else _decimal(tidy.rstrip("° "))) or text
    if yes_no and (flag := _flag(tidy) or _SHORT_FLAGS.get(tidy.casefold())):
        return yes_no[flag == NO]
    return _SPELLINGS[attribute].get(plain(tidy), text)


def is_spelling(attribute: str, text: str) -> bool:
    """Say whether this is a known way to write one of the attribute's values."""
    return plain(text) in _SPELLINGS[attribute]


def _place(sheet: Sheet, column: str, value: str) -> str:
    return f"{sheet.path}, line {sheet.lines[pc.index(sheet.table[column], value).as_py()]}"


def _refuse_dates(
    sheet: Sheet, column: str, meant: Mapping[str, str], aliases: Mapping[str, str]
) -> None:
    dates = {text: span for text, value in meant.items() if (span := _span_behind_date(value))}
    for text in dates:
        mapping = override("age.aliases", {**aliases, **dict(list(dates.items())[:6])})
        raise UserError(
            f'{_place(sheet, column, text)}: age "{text}" looks like a range that a spreadsheet '
            f"turned into a date.\nRestore the column, or map it: {mapping}"
        )


def _refuse_three_states(
    sheet: Sheet, column: str, attribute: str, meant: Mapping[str, str]
) -> None:
    numbers = {_decimal(value): text for text, value in meant.items()}
    if "0" in numbers and "-1" in numbers:
        raise UserError(
            f"{_place(sheet, column, numbers['-1'])}: {attribute} has both -1 and 0, so either "
            "could mean no or unknown.\nSay which is unknown, as in: "
            + override(f"{attribute}.aliases", {numbers["-1"]: ""})
        )


def _own_values(cells: pa.ChunkedArray, distinct: pa.Array) -> pa.ChunkedArray:
    """Leave a column of the user's as it is, unless it says only yes and no."""
    if len(distinct) > len(_FLAGS):
        return cells
    texts = [text for text in distinct.to_pylist() if plain(text) not in _UNKNOWN]
    flags = [_flag(text) for text in texts]
    if not all(flags) or {"0", "-1"} <= set(map(_decimal, texts)):
        return cells
    return pa.array(flags, pa.string()).take(pc.index_in(cells, pa.array(texts, pa.string())))


def canonical_values(
    sheet: Sheet, column: str, attribute: str, heading: str, aliases: Mapping[str, str]
) -> pa.ChunkedArray:
    """Respell a column, which the sheet calls `heading`. Unknown spellings stay as written."""
    cells = sheet.table[column]
    distinct = pc.unique(cells).drop_null()
    if attribute not in ATTRIBUTES:
        return _own_values(cells, distinct)
    folded = {_decimal(text) or text.casefold(): value for text, value in aliases.items()}
    meant = {t: folded.get(_decimal(t) or t.casefold(), t) for t in distinct.to_pylist()}
    genders = {"male": ("male", "female"), "female": ("female", "male")}
    yes_no = (YES, NO) if attribute in WORN else None
    # Under "Female", F is false beside T, but female beside M.
    if attribute == "gender" and not any(
        is_spelling(attribute, value) for value in meant.values() if plain(value) != "f"
    ):
        yes_no = genders.get(plain(heading).removeprefix("is"))
    if attribute == "age":
        _refuse_dates(sheet, column, meant, aliases)
    if yes_no:
        _refuse_three_states(sheet, column, attribute, meant)
    values = [_spell(attribute, value, yes_no) for value in meant.values()]
    return pa.array(values, pa.string()).take(pc.index_in(cells, distinct))
