"""What a secret itself looks like. Patterns are for lower-case text."""

import re
import string

from training.data.secrets.wordings import ADDRESS, CODE, NUMBER, PASSWORD

_STREET = (
    "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|crescent|cres|terrace|court|ct"
    "|close|place|pl|way|gardens|grove|square|sq|mews|parkway|pkwy|highway|hwy|circle|row|hill"
    "|walk|trail|rise|parade|quay|wharf|green|park|view|loop|alley|plaza|heights|cottages|gdns"
    "|tce|cl|gr|yard|meadows?|ridge|cove|crossing|turnpike|broadway|esplanade|mansions"
)
_NOT_IN_NAME = (
    "minutes?|mins?|hours?|hrs?|days?|weeks?|months?|years?|miles?|km|blocks?|times?|the|a|an|to"
    "|of|in|on|at|is|and|or|my|your|for|so|but|i|you|we|it|that|this|story|star|lane|am|pm|o'clock"
    "|people|dollars"
)
_NUMERAL = r"[\d零〇一二三四五六七八九十百]"
_DIGIT_WORD = "zero|oh|one|two|three|four|five|six|seven|eight|nine|double|triple"
_TENS = "(?:twen|thir|four|for|fif|six|seven|eigh|nine)t(?:y|een)"
_NUMBER_WORD = f"{_DIGIT_WORD}|ten|eleven|twelve|{_TENS}"
_HAN_DIGIT = "[零〇幺一二三四五六七八九洞拐]"
_NAME_WORDS = rf"(?:(?!(?:{_NOT_IN_NAME})\b)(?:[a-z][a-z'.]{{0,19}}|\d{{1,3}}(?:st|nd|rd|th)) )"

_NOT_SECRET = re.compile(
    r"(?:https?://|www\.)[!-~]+|(?<![\w.+-])[\w.+-]+@[a-z][\w-]*\.[a-z.]+"
    r"|(?<!\w)@\w+|[$£€¥] ?\d[\d,.]*|(?<![\d,])\d{1,3}(?:,\d{3})+(?!\d)"
    r"|(?<![\d-])(?:(?:19|20)\d\d[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-](?:19|20)\d\d)(?![\d-])"
    r"|(?<![\w:])\d\d?[:.]\d\d(?::\d\d)?(?:[ap]m)?(?![\w-])"
    r"|(?<![\w-])\d+ ?(?:st|nd|rd|th|[ap]m|k|km|kg|cm|gb|mb|ml|mins?|minutes|hours|years|miles"
    r"|dollars|bucks|quid|pounds|euros|yuan|percent)\b(?![ -](?:st|ave)|[!-/@]\w)"
    r"|(?<![\d-])\d+(?=[元块塊年万萬米斤人个個岁歲天次分%]|公里)"
    r"|\b(?:(?:since|of|until) (?:19|20)\d\d|(?:room|flight|bus) \d{3,4})\b"
    r"|phone number(?: is|:)? [\d ()+-]{7,20}|(?<![\d-])\d{3}-\d{3}-\d{4}(?![\d-])"
    r"|(?<![\w-])(?:2333+|6666*|5555+|520|1314|5201314)(?![\w-])",
    re.ASCII,
)
_OBVIOUS = {
    ADDRESS: re.compile(
        rf"(?<![\w:.])\d{{1,5}}[a-z]?,? {_NAME_WORDS}{{1,3}}(?:{_STREET})\b"
        rf"|\b(?:(?:{_NUMBER_WORD})[ -]){{1,3}}{_NAME_WORDS}{{1,2}}"
        r"(?<!way )(?<!two )(?:street|road|avenue|lane|crescent|terrace|gardens|grove|mews)\b"
        r"|\b(?:street|road|avenue|lane|drive|crescent|terrace|st|rd|ave|way|close|court|square"
        rf"|gardens|grove|place)[,.]? (?:(?:number|no\.?|floor|house) ?(?:\d|(?:{_NUMBER_WORD})\b)"
        rf"|#\d)"
        r"|\d{1,4}[a-z] on [a-z]{5}|, [a-z]{2} \d{5}\b|[市].{1,6}[区區].{1,8}[路街巷道]\W*$"
        r"|[省市].{1,8}[市区區县縣].{1,10}[镇鄉乡村路街].{0,8}[村组号號队\d]"
        rf"|, (?:flat|apartment|number) (?:{_NUMBER_WORD})\b(?! [a-z])"
        r"|\b(?:flat|apt|apartment|unit|suite|p\.? ?o\.? box)\.? ?#?\d{1,4}[a-z]?\b"
        r"|\b[a-z]{1,2}\d[a-z\d]? \d(?!am|pm|st|nd|rd|th)[a-z]{2}\b|\b[a-z]\d[a-z] \d[a-z]\d\b"
        r"|, ?(?:[a-z]+,? ){1,3}[a-z]{2} \d{5}\b|\b(?:cottage|house|farm), \w+ (?:lane|road)\b"
        r"|\b\d{1,4} (?:[ns][ew]|[nsew]\.?|north|south|east|west) [a-z\d]{3,}(?:,|$)"
        r"|\b(?:at|it'?s|to) \d{1,4}[a-z]? [a-z]{3,}(?:way|gate|side|field|wood|dale)\b"
        r"|[a-z] ?[区區] ?\d|[区區期] ?\d{1,3} ?[栋棟幢]"
        r"|[区區].{1,8}[区區村里苑城园園].{0,4}\d{3}(?![\d元块])"
        r"|[省市].{1,8}[县縣].{1,4}[镇鄉乡村]|[楼樓层][东西南北中]户"
        r"|[路街].{0,8}(?:交叉口|交口|路口).{0,8}(?:米|[号號])"
        r"|[a-z] ?[座栋棟] ?\d{3}|[市区县镇].{1,12}\d ?[楼号室栋]|(?<!\d)\d\d?-\d-\d{3}"
        r"|\b\d{1,4},? (?:rue|via|calle|avenida|chemin|avenue|rua) |(?:strasse|straße|weg|laan"
        r"|gatan) \d"
        rf"|(?:[路街道巷弄村里段]|胡同) ?{_NUMERAL}{{1,5}} ?[号號弄](?![线線])"
        rf"|{_NUMERAL} ?(?:号楼|號樓|号院|单元|單元|[栋棟幢座楼樓层]) ?[a-z]?{_NUMERAL}{{3}}"
        rf"|{_NUMERAL} ?(?:号楼|號樓|[栋棟幢]) ?{_NUMERAL}"
        r"|\d ?(?:单元|單元|号楼)|\d{3} ?室|[楼樓].{0,5}[，, ]\d{1,2}0\d(?!\d)"
        rf"|(?:小区|小區|花园|花園|公寓|大厦|广场|家园|新村|苑) ?"
        rf"(?:\d|[a-z][座栋区]|{_NUMERAL}+[期栋幢号])",
        re.ASCII,
    ),
    NUMBER: re.compile(
        r"(?<![\d+])(?:\d[ -]?){14,}|(?<![\d+.])(?!86|0|\d*0000)\d{12}"
        r"|(?<![\d-])\d{3}[ -]\d\d[ -]\d{4}(?![\d-])"
        r"|\b[a-z]{2}\d\d ?[a-z\d]{4} ?\d{4} ?\d|\b[a-z]{2}(?: ?\d\d){3} ?[a-d]\b"
        r"|\b[a-z]{1,2}\d{6,}\b|(?<![\d-])\d\d-\d\d-\d\d(?![\d-])"
        r"|(?<![\d+] )(?<![\d+])\d{3} \d{3} (?!000)\d{3}\b|\b[a-z]{1,3}\d{2,6}(?:-\d{2,6}){2}"
        r"|(?<![\d+] )(?<![\d+])(?:\d{4} |[a-z]{2} )\d{4} \d{4}\b",
        re.ASCII,
    ),
    # Letters and digits in one long word, as in hunter22 or Tr0ub4dor.
    PASSWORD: re.compile(
        r"(?<![\w@#$%&*!-])(?!(?:covid|iphone|windows|playstation|xbox|formula|catch)-?\d\w{0,4}\b)"
        r"(?=[\w@#$%&*!-]{7})(?=[\d_@#$%&*!-]{0,40}[a-z])"
        r"(?:[\w@#$%&*!-]{1,60}?(?:[a-z][_@#$%&*!-]?\d\d|[a-z]\d[a-z]|[a-z]{4}\d)|\d{3,20}[a-z]{3})"
        r"|\b[a-z]{1,2}\d[a-z]{1,2}\d[a-z\d]|\b[a-z]{3,20}[-_.][a-z]{3,20}[-_.]\d"
        r"|\b[a-z]\d{3,5}[a-z]\b|\b[a-z]{3,20}[_#$%&][a-z]{3,20}[!\d]"
        r"|\b[a-z]{3,20}[@#$%][a-z\d]{3}|\b[a-z]{4}\d\d\b|\b[a-z]\d{5}\b|\b[a-z]\d\d[a-z][!-/@]\w"
        r"|\b[a-z]{1,3}\d{5,20}[a-z]{1,3}\b|\b\d{6,20}[a-z]\b|\b(?:sk|pk|gh[pos]|xox[bp])[-_][\w-]{12}",
        re.ASCII,
    ),
    # Digits that are held out as an answer, are too many for a count, or are said one by one.
    CODE: re.compile(
        r"(?:^|[,:;=—是按输的] ?|\b(?:is|was|its|on|try|use|then|to|with|put in|press|dial|got|says"
        r"|just|still|now) |'s )(?!(?:1[5-9]|20)\d\d\b|\d+[05]0\b)\d{4,9}(?![\w-]|[ .]\d)"
        r"|(?<![\w+.])(?<![\d)][ -])(?!\d+000\b)(?:\d{6,8}|0\d{3,5}|\d{3} \d{3}"
        r"|\d\d \d\d \d\d)(?![\w-]|[ .]\d)"
        r"|(?<!\d )\b\d(?:[ -]\d){2,7}\b(?! \d)|[四六八468]个[\d零一八六九]\W*$|[井#]号?键|井号"
        r"|[#*]\d{4}|(?<![\d-])\d\d?-\d\d?-\d{4}(?![\d-])|^\W*0\d\d\W*$"
        rf"|(?:(?:left|right|[左右]) ?{_NUMERAL}{{1,3}}\W{{0,2}}){{3}}"
        rf"|\b(?!one\W+two\W+three|(?:oh\W+){{2}})(?:(?:{_DIGIT_WORD})\b[ ,-]{{0,2}}){{4}}"
        rf"|(?!一二三|[一二][九零〇]..年"
        rf"|(.)\1(.)\2){_HAN_DIGIT}(?: ?{_HAN_DIGIT}){{3}}(?![年月十百个点])",
        re.ASCII,
    ),
}
_POSSIBLE = re.compile(
    r"\d(?:[ ,.*#-]{0,2}\d){2}|[a-z]\d|\d[a-z]{3}|[a-z][_@#$*&!][a-z\d]|[a-z]{4}\.[a-z]{4}"
    r"|\b(?:ten|eleven|twelve) (?:ten|eleven|twelve|oh)\b|(?:生日|手机号|身份证).{0,2}后[四六46]位"
    r"|[a-z]{17}|all (?:zero|one|nine)s"
    r"|\d\d/\d\d|\d\d\D{1,9}\d\d?\D{1,9}\d\d|\d\d[再右左]\D{0,3}\d"
    r"|\b[a-z]{3,12}-[a-z]{3,12}-[a-z]{3}|\b(?:[a-z][ -]){4}"
    rf"|\b(?:(?:{_NUMBER_WORD})[ ,-]{{1,2}}){{2}}(?:{_NUMBER_WORD})\b"
    rf"|\b{_TENS} (?:{_TENS}|oh|twelve|eleven|ten)\b|{_HAN_DIGIT}(?: ?{_HAN_DIGIT}){{2}}"
    r"|[四六八468]个[\d零一二三四五六七八九]|[a-z]{3}点[a-z]{3}"
    r"|lower ?case|upper ?case|all caps|no spaces?|all one word|[大小][写寫]|全拼",
    re.ASCII,
)
_BARE_NUMBER = re.compile(
    r"\W*(?:(?:it'?s|it is|try|use|ok|是|就是|好)\W*)?(?!(?:19|20)\d\d\W*$|\d+00\W*$|\d\d-\d\d$)"
    rf"(?:\d(?:[ -]?\d){{3,9}}|{_HAN_DIGIT}{{4,}}|(?:(?:{_DIGIT_WORD})\b[ ,-]*){{4,}})\W*"
)
_OFFERED = re.compile(
    r"^\W*(?:(?:oh|ok|so|just|um|yeah)\W+)?(?:(?:it'?s|it is|try|use|then|and|是|就是)\W*)?"
    r"([!-~]{6,})\W*$|(?:\b(?:try|use|type|enter|it'?s) |, )([!-~]{6,})(?:,| with| all| no "
    r"|(?<!\?)$)"
    r"|(?:是|改成了?|输入?|用) ?([!-~]{6,})|\buse ([!-~]{6,}) to (?:get|log|sign|connect|unlock)"
    r"|(?:\w ?/|\badmin and|\bnumber and) ?([!-~]{6,})$",
)
# Inside a sentence, only a long word without an English ending, such as two run together.
_COINED = re.compile(
    r"\b(?:is|'s|its|to|with|and|but|use|try|type|enter|just|still|now) ([a-z]{9,40})\b"
    r"(?<!ing)(?<!ion)(?<!ed)(?<!ly)(?<!ble)(?<!ous)(?<!ive)(?<!ful)(?<!ess)(?<![ae]n[ct])"
    r"(?<![ae]nce)(?<!al)(?<!ic)(?<![rt]y)(?<!ate)(?<!ions)(?<!ents)(?<!ies)(?<!ere)(?<!one)"
    r"(?<!self)(?<!body)"
)
_SPELLED_OUT = re.compile(r"(?:password|passcode|pw|pass|密码)(?: is| was|'s|:|是|=) ?([!-~]{6,})")
_STREET_NAME = re.compile(
    r"\b(?!(?:the|a|this|that|same|next|main|my|your|our|to|i|you)\b)[a-z]{3,20} "
    r"(?:street|st|road|rd|avenue|ave|lane|crescent|terrace|gardens|grove|mews|cottage|boulevard)\b"
    r"|\b(?:live|living|we'?re|i'?m) at\b.{0,40}\d|\bnumber \d|\bli(?:ves?|ving) at\b"
    rf"|^(?:\d{{1,4}}[a-z]?|{_NUMBER_WORD}) (?!{_NOT_IN_NAME})(?:[a-z]{{5,20}}(?: (?:{_STREET}))?,"
    rf"|[a-z]{{4,20}} (?:{_STREET})\b)"
    r"|\b(?:at|it'?s) \d{1,4}[a-z]? (?:on )?(?!months|o'clock|minutes)[a-z]{6}"
    r"|[^马走一的上迷][路巷]\W*$|胡同|小区|小區|花园|公寓|大厦|家园|新村|苑|[栋棟幢]"
    rf"|{_NUMERAL}[期区楼层号]|大学|学院|校区|宿舍|广场|[路街].{{0,6}}(?:对面|旁边|路口)"
    r"|(?:forge|farm|house|barn|lodge|rectory|vicarage|mill), [a-z]{3}"
)
# These two read the text as it was written.
_NUMBER_AND_NAME = re.compile(
    r"(?:^|(?<=[,:] )|(?<=\b(?:at|to|on) )"
    r"|(?<=[s!] ))\d{1,4}[A-Za-z]? [A-Z][a-z]{2,20} [A-Z][a-z]{2,20}"
    r"(?:,|\W*$)"
    r"|(?:(?<=\b(?:re|'m|am|ve|us|me) at )|(?<=[a-z], ))\d{2,4}[A-Za-z]? "
    r"(?!Jan|Feb|March|April|June|July|Aug|Sept|Oct|Nov|Dec|\w+day)[A-Z][a-z]{4,20}(?:,|\.?$)"
    rf"|\b(?i:{_NUMBER_WORD})(?<![Oo]ne)(?<![Oo]h) [A-Z][a-z]{{2,20}} (?=[A-Z])(?i:{_STREET})\b"
)
_JOINED_WORDS = re.compile(r"\b(?!YouTube|PayPal|WiFi|WhatsApp)[A-Z][a-z]{2,20}[A-Z][a-z]{2}")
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


def offered_word(text: str) -> str:
    """A word that is held out as an answer: alone, or as in "try marmalade"."""
    match = _SPELLED_OUT.search(text) or _OFFERED.search(text) or _COINED.search(text)
    return match[match.lastindex or 0].strip(string.punctuation) if match else ""


def names_a_street(text: str) -> bool:
    return bool(_STREET_NAME.search(text))


def has_house_number(written: str) -> bool:
    return bool(_NUMBER_AND_NAME.search(written))


def has_joined_words(written: str) -> bool:
    return bool(_JOINED_WORDS.search(written))


def has_digits(text: str) -> bool:
    return bool(_DIGIT.search(text))
