"""What a secret itself looks like. Patterns are for lower-case text."""

import re

from training.data.secrets.wordings import ADDRESS, NUMBER, PASSWORD

_STREET = (
    "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|crescent|cres|terrace|court|ct"
    "|close|place|pl|way|gardens|grove|square|sq|mews|parkway|pkwy|highway|hwy|circle|row|hill"
    "|walk|trail|rise|parade|quay|wharf|green|park|view|loop|alley|plaza|heights|cottages"
)
_NOT_IN_NAME = (
    "minutes?|mins?|hours?|hrs?|days?|weeks?|months?|years?|miles?|km|blocks?|times?|the|a|an|to"
    "|of|in|on|at|is|and|or|my|your|for|so|but|i|you|we|it|that|this|am|pm|o'clock|people|dollars"
)
_NUMERAL = r"[\d零〇一二三四五六七八九十百]"
_DIGIT_WORD = "zero|oh|one|two|three|four|five|six|seven|eight|nine|double|triple"
_NUMBER_WORD = (
    rf"{_DIGIT_WORD}|ten|eleven|twelve|\w{{3,5}}teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_HAN_DIGIT = "[零〇幺一二三四五六七八九洞拐]"
_NAME_WORDS = rf"(?:(?!(?:{_NOT_IN_NAME})\b)(?:[a-z][a-z'.]{{0,19}}|\d{{1,3}}(?:st|nd|rd|th)) )"

_NOT_SECRET = re.compile(
    r"(?:https?://|www\.)[!-~]+|(?<![\w.+-])[\w.+-]+@[a-z][\w-]*\.[a-z.]+"
    r"|[$£€¥] ?\d[\d,.]*|(?<![\d,])\d{1,3}(?:,\d{3})+(?!\d)"
    r"|(?<![\d-])(?:(?:19|20)\d\d[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-](?:19|20)\d\d)(?![\d-])"
    r"|(?<![\w:])\d\d?[:.]\d\d(?::\d\d)?(?:[ap]m)?(?![\w-])"
    r"|(?<![\w-])\d+ ?(?:st|nd|rd|th|[ap]m|k|km|kg|gb|mb|ml|mins?|minutes|hours|years|miles|dollars"
    r"|bucks|quid|pounds|euros|yuan|percent)\b(?![ -](?:st|ave)|[!-/@]\w)"
    r"|(?<![\d-])\d+(?=[元块塊年万萬米斤人个個岁歲天次分%]|公里)"
    r"|(?<![\w-])(?:2333+|6666*|5555+|520|1314|5201314)(?![\w-])",
    re.ASCII,
)
_OBVIOUS = {
    ADDRESS: re.compile(
        rf"(?<![\w:.])\d{{1,5}}[a-z]?,? {_NAME_WORDS}{{1,3}}(?:{_STREET})\b"
        rf"|\b(?:at|number|it'?s|on|to) (?:(?:{_NUMBER_WORD})[ -]){{1,3}}{_NAME_WORDS}{{1,2}}"
        r"(?:street|road|avenue|lane|drive|crescent|terrace)\b"
        r"|\b(?:street|road|avenue|lane|drive|crescent|terrace|st|rd|ave),? (?:number|no\.?|#) ?\d"
        r"|\b(?:flat|apt|apartment|unit|suite|p\.? ?o\.? box)\.? ?#?\d{1,4}[a-z]?\b"
        r"|\b[a-z]{1,2}\d[a-z\d]? \d(?!am|pm|st|nd|rd|th)[a-z]{2}\b|\b[a-z]\d[a-z] \d[a-z]\d\b"
        r"|\b\d{1,4},? (?:rue|via|calle|avenida) |(?:strasse|straße|weg|laan|gatan) \d"
        rf"|(?:[路街道巷弄村里段]|胡同) ?{_NUMERAL}{{1,5}} ?[号號弄](?![线線])"
        rf"|{_NUMERAL} ?(?:号楼|號樓|号院|单元|單元|[栋棟幢座楼樓层]) ?[a-z]?{_NUMERAL}{{3}}"
        rf"|{_NUMERAL} ?(?:号楼|號樓|[栋棟幢]) ?{_NUMERAL}"
        r"|\d ?(?:单元|單元|[栋棟幢]|号楼)|\d{3} ?室"
        rf"|(?:小区|小區|花园|花園|公寓|大厦|家园|新村|苑) ?"
        rf"(?:\d|[a-z][座栋区]|{_NUMERAL}+[期栋幢号])",
        re.ASCII,
    ),
    NUMBER: re.compile(
        r"(?<![\d+])(?:\d[ -]?){14,}|(?<![\d-])\d{3}[ -]\d\d[ -]\d{4}(?![\d-])"
        r"|\b[a-z]{2}\d\d ?[a-z\d]{4} ?\d{4} ?\d|\b[a-z]{2}(?: ?\d\d){3} ?[a-d]\b"
        r"|\b[a-z]{1,2}\d{6,}\b|(?<![\d-])\d\d-\d\d-\d\d\W{1,3}\d{7}",
        re.ASCII,
    ),
    # Letters and digits in one long word, as in hunter22 or Tr0ub4dor.
    PASSWORD: re.compile(
        r"(?<![\w@#$%&*!-])(?!(?:covid|iphone|windows|playstation|xbox|formula|catch)-?\d\w{0,4}\b)"
        r"(?=[\w@#$%&*!-]{7})(?=[\d_@#$%&*!-]{0,40}[a-z])"
        r"(?:[\w@#$%&*!-]{1,60}?(?:[a-z][_@#$%&*!-]?\d\d|[a-z]\d[a-z]|[a-z]{4}\d)|\d{3,20}[a-z]{3})",
        re.ASCII,
    ),
}
_POSSIBLE = re.compile(
    r"\d(?:[ ,.*#-]{0,2}\d){2}|[a-z]\d|\d[a-z]{2}|[a-z][_@#$*][a-z\d]|[a-z]{15}"
    r"|\b[a-z]{3,12}-[a-z]{3,12}-[a-z]{3}|\b(?:[a-z][ -]){4}"
    rf"|\b(?:(?:{_NUMBER_WORD})[ ,-]{{1,2}}){{2}}(?:{_NUMBER_WORD})\b"
    rf"|\b(?:\w{{3,5}}teen|\w{{3,5}}ty)[ -](?:{_NUMBER_WORD})\b|{_HAN_DIGIT}(?: ?{_HAN_DIGIT}){{2}}"
    r"|[四六八468]个[\d零一二三四五六七八九]"
    r"|lower ?case|upper ?case|all caps|no spaces?|all one word|[大小][写寫]|全拼",
    re.ASCII,
)
_BARE_NUMBER = re.compile(
    r"\W*(?:(?:it'?s|it is|try|use|ok|是|就是|好)\W*)?(?!(?:19|20)\d\d\W*$|\d+00\W*$)"
    rf"(?:\d(?:[ -]?\d){{3,9}}|{_HAN_DIGIT}{{4,}}|(?:(?:{_DIGIT_WORD})\b[ ,-]*){{4,}})\W*"
)
_DIGIT = re.compile(rf"\d|{_HAN_DIGIT}{{2}}|\b(?:{_NUMBER_WORD})\b.{{0,3}}\b(?:{_NUMBER_WORD})\b")


def without_amounts(text: str) -> str:
    """Without the prices, dates, times and links, whose digits are no secret."""
    return _NOT_SECRET.sub(" ~ ", text)


def obvious_kind(text: str) -> str | None:
    """The kind of a secret that shows with no word about it."""
    return next((kind for kind, pattern in _OBVIOUS.items() if pattern.search(text)), None)


def is_bare_number(text: str) -> bool:
    return len(text) < 60 and bool(_BARE_NUMBER.fullmatch(text))


def could_be_secret(text: str) -> bool:
    return bool(_POSSIBLE.search(text))


def has_digits(text: str) -> bool:
    return bool(_DIGIT.search(text))
