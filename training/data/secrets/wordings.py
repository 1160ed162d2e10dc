"""How people name a secret, in English and Chinese. Patterns are for lower-case text."""

import functools
import re

PASSWORD, CODE, ADDRESS, NUMBER = "password", "code", "address", "card, account or identity number"

_LOCKED = (
    "door|gate|garage|alarm|safe|lock|padlock|lockbox|key ?box|key ?pad|locker|entry|entrance"
    "|building|lobby|buzzer|intercom|access|security|unlock|phone|ipad|tablet|laptop|wi-?fi|secret"
    "|verification|verify|confirmation|activation|auth\\w*|recovery|backup|reset|login|sign-?in"
    "|sms|text|one[- ]time|digit|sort|swift|card|voucher|pick-?up|collection|bike|shed|house"
)
_NUMBERED = (
    "card|visa|mastercard|amex|debit|credit|account|acct|acc|a/c|bank|routing|checking|savings"
    "|transit|passport|licen[cs]e|id|identity|identification|insurance|ni|nhs|medicare|medicaid"
    "|security|social|tax|tax file|policy|member|membership|student|employee|customer|patient|long"
    "|flyer|reference|registration"
)
_DOORS = "门|門|锁|鎖|门禁|保险[箱柜]|柜子|取件|取货|提货|取款|开机|解锁|安全|支付|付款|动态|短信"

_NAMED = {
    PASSWORD: (
        r"pass ?(?:words?|wrd|wd|codes?|phrases?|keys?)|pas+w[or]{1,3}d|p/w|pwd?|psw|pswd|pword"
        r"|(?:wi-?fi|network|wpa2?|api|secret|private|access|licen[cs]e|product|recovery|ssh)"
        r"[ _](?:key|pass|token)|(?:seed|recovery|secret|wallet|backup) (?:phrase|words?)"
        r"|credentials|pass?wort|kennwort|contraseña|mot de passe|[a-z]+_(?:key|token|secret)"
        r"|log-?in (?:details|info)|(?:the|your|ur|my|our|his|her|netflix|bank) log-?in"
        r"|(?:what'?s|what is|whats) (?:the|your|ur) (?:wi-?fi|pass)|security (?:question|answer)"
        r"|(?:new|the|my|your|ur) pass (?:is|for (?:the|my|your|ur))|capital [a-z],"
        r"|(?:user(?:name)?|u|login) ?: ?\S{1,40},? +(?:p|pass) ?:"
        r"|maiden name|(?:on|onto|on to|into|join|connect to) (?:the|your|ur) (?:\w+ )?wi-?fi"
        r"|^\W*(?:(?:the|and|your|ur) )?(?:wi-?fi|pass|log-?in)\W*$|magic word (?:for|to)"
        r"|(?:word|what'?s it) to get (?:in|past)|memorable (?:word|place|info\w*)|secret answer"
        r"|what (?:do|should) (?:i|you|u|we) (?:type|enter|punch|key|put in|put for)"
        r"|(?:details|thing) (?:for|to) (?:the |your |ur )?(?:netflix|spotify|disney|wi-?fi|log)"
        r"|(?:netflix|spotify|disney|hulu|wi-?fi|router) (?:details|deets|info|thing)"
        r"|first (?:pet|school|car)\b.{0,40}\b(?:bank|asking|asks|security)"
        r"|(?:bank|asking|asks|security|answer)\b.{0,40}\bfirst (?:pet|school|car|teacher)",
        "密[码碼马]|蜜码|口令|[密秘私][钥鑰]|助[记記]词|密保|暗[号號]|mima|[网锁]密"
        "|wifi ?(?:是|多少|怎么|怎麼|改成)",
    ),
    CODE: (
        rf"(?:{_LOCKED})(?:'s)?[ -](?:code|pin|combo|combination)s?|keycode|(?:got|get|need|have"
        rf"|had|enter|type|forgot) the (?:code|pin|combo)|otp|2fa|puk|cv[vc]2?"
        r"|(?:code|combo|combination) (?:for|to|on) (?:the|your|ur|my|our|his|her|get|open)"
        r"|(?:what'?s|what is|what was|whats|wats) (?:the|your|ur|my|that) (?:\w+ )?"
        r"(?:code|pin|combo|combination)|(?:my|your|ur|his|her) pin|pin (?:number|code|is|no)"
        r"|(?:send|read|tell|give|text|sent|texted) (?:me|you|u|us) (?:the|that|a) (?:code|pin)"
        r"|(?:the|new) (?:code|combination)(?: is|'s|:|\?)"
        r"|(?:digits|numbers|three|3) (?:on|from) the back"
        r"|^\W*(?:(?:the|and) )?(?:code|pin|combo)\W*$",
        rf"(?:验证|驗證|校验|认证|确认|激活|兑换|授权|登[录陆]|提取|{_DOORS})[码碼]"
        "|(?:[输輸按]入?|提取)(?:什么|啥|多少|几|呢)",
    ),
    ADDRESS: (
        r"(?:your|ur|yr|my|our|his|her|their|home|new|street|full|postal|mailing|delivery|shipping"
        r"|billing|exact|what|which|\w+'s|(?:what'?s|what is|me|us) the) (?:add?ress?|addy|addr)"
        r"|post ?code|zip ?code|(?:house|flat|apartment|apt|door) (?:number|no\.)"
        r"|address(?: is|:|\?)|wh(?:at|ich) (?:number|building|flat|apartment) (?:are|is|do)",
        r"居住地|哪个小区|住址|门牌|門牌|邮编|几[栋幢]|几单元|几号楼|几零几|住几|收[货貨件]信息|地址(?:是|[:：]"
        r"|[发發给給]|多少|呢)"
        r"|(?:你|您|我|[他她]|家|收[货貨件]|详细|具体|新|寄|快递|[发發给給][个個下我]|一下)"
        r"们?的?地址",
    ),
    NUMBER: (
        rf"(?:{_NUMBERED})(?:'s)? ?(?:numbers?|num|nr|no\.|no(?= ?[\d:?]| is|$)|#)"
        r"|(?:bank|card|account|payment) (?:details|info|deets)|iban|ssn|bsb|nino|aadhaa?r"
        r"|(?:your|ur|my) social(?= is|\?|$)|national insurance",
        r"(?:卡|[账帐賬帳][户戶]|[证證]件?|[护護]照|社保|医保|驾照|税|学|工)[号號]"
        r"|(?:银行|銀行|收款|对公|支付宝)[账帐賬帳][号號户戶]|[账帐賬帳][号號](?:是|多少|[:：发给])"
        r"|身份[证證](?:是|多少|[:：发给]|后)|[后後]三位|身份信息",
    ),
}
_HINTED = {
    PASSWORD: (
        r"wi-?fi|wlan|network|router|hotspot|log(?:ged|ging)? ?(?:in|on|into)|sign ?in|user ?name"
        r"|netflix|spotify|disney|hulu|pass(?= ?[:=?]| is)|token|lower ?case|upper ?case|all caps"
        r"|no spaces?|one word|capital [a-z]|underscore|the internet|(?:get|go) online|connect"
        r"|logged|locked out|(?:i|to|you|u) (?:type|enter)|prime|amazon|paypal|icloud|gmail|hbo"
        r"|email is|unlock|(?:the|my|your) (?:computer|laptop)|(?:computer|laptop)'s|apple id|vpn"
        r"|zoom|hacked|locked|(?:small|big) letters|get (?:in|on|into|onto)(?=\W*$| the \w+ app)"
        r"|(?:e-?mail|work|bank|new|old) one is|admin|ssh|server|portal|steam"
        r"|insta(?:gram)?|facebook|the zip|the pdf"
        r"|(?:get (?:in)?to|one for) (?:your|ur|my|the) "
        r"(?:laptop|computer|ipad|phone|account|email)",
        "无线|無線|网络|热点|路由|[连蹭上]网|[连連]不?上|登[录陆錄入不上]|[账帐賬帳][号號]|开机"
        "|用户名|[大小][写寫]|下划线|全拼|拼音|会员|[电電][脑腦]|你的号|解压|平板"
        "|怎[么麼][连連]|[开開]不了|打不[开開]|[进進]不去|[压壓][缩縮]|[邮郵]箱|网盘|提取",
    ),
    CODE: (
        r"codes?|pin|combo|combination|key ?pad|(?:key|lock) ?(?:box|safe)|padlock|locker|alarm"
        r"|unlock\w*|lock(?:ed)?|the safe(?! side)|digits?|spare key|punch|buzz\w*|gate|garage|door"
        r"|(?:i|to|you|u|just) (?:type|enter|press|tap)|disarm|texted|a text|atm|cash machine|panel"
        r"|numbers|voicemail|authenticator|entrance|intercom|suitcase|verify",
        "(?<![号號尺数起代])[码碼]|[锁鎖]|门禁|門禁|保险[箱柜]|[开进]门|[开進]門|行李箱|车库|快递|单元门|大门|位数"
        "|短信|[输輸按]|快递柜|驿站|打不开|打开|那个数|数字|存折|卡里|取钱",
    ),
    ADDRESS: (
        r"address|(?:you|u|i|we|they) live|lives|deliver(?:ed| to)|living at|(?:your|new) place"
        r"|(?:send|ship|post|mail) (?:it|them)|moved|pick(?:ing)? (?:you|u|me) up|house"
        r"|whereabouts|where(?:'?s| is) (?:that|it)|taxi|cab|uber|satnav|(?:swing|come|drop) by"
        r"|come (?:over|round)|drop \w+ off|at mine",
        "地址|住[在哪址]|[你我]住|寄[到哪给]|送到|[你我]家|搬|哪一?户|[在就]住|老家|寄|几楼",
    ),
    NUMBER: (
        r"card|visa|mastercard|amex|account|acct|routing|passport|licen[cs]e|id|expir\w+|exp"
        r"|transfer to|wire|social|medicare|nhs|bank|details",
        "[银銀张張的行]卡|信用卡|卡[上里的背]|有效期|[账帐賬帳][号號户戶]|身份[证證]|[证證]件"
        "|[护護]照|[转轉][账帐賬]|[打汇][钱款]|尾号|[工建农招中]行",
    ),
}


def _compiled(wordings: dict[str, tuple[str, str]]) -> dict[str, re.Pattern[str]]:
    return {
        kind: re.compile(f"(?<![a-z])(?:{english})(?![a-z])|{chinese}")
        for kind, (english, chinese) in wordings.items()
    }


NAMED = _compiled(_NAMED)
"""Enough by itself: the turn and its answer are taken for a secret."""
HINTED = _compiled(_HINTED)
"""Counts only with something nearby that could be the secret."""

STALLING = re.compile(
    r"\b(?:hang on|hold on|(?:one|a|1|two) (?:sec|min|mo)\w*|sec|wait|let me|lemme|check\w*"
    r"|look(?:ing)?|find|gimme|ready|which|why|what for|again|forg[eo]t|remember|i'?ll|changed"
    r"|here (?:it|you|goes)|go ahead|go on|pen|hurry|please|pls|plz|need|work\w*|wrong|guess"
    r"|no idea|dunno|ask\w*|tell me)\b"
    r"|\?$|^\W*(?:(?:ok\w*|k|sure|yes|yeah|yep|yup|no|nope|and|so|um+|uh+|hm+|oh|lol|fine"
    r"|right)\W*)*$"
    r"|等|稍|马上|[看找查想问][看找查想问一下]|哪|干[嘛吗啥]|忘|[记記]|[发發][你给給]|快|改|猜"
    r"|不对|错|[吗嗎呢]$|^[好嗯哦噢行可以的啊呀哈有在收到了吧对是\W]*$"
)
"""A turn that puts the answer off, or asks back."""

INSISTING = re.compile(
    r"\b(?:tell me|what(?:'s| is| was) (?:it|that)|to what|which is|(?:read|send|say|type) it)\b"
    r"|告诉我|是?多少|是啥|是什么|成啥|成什么|[念发發][给給一]|快说"
)
"""A turn that asks again, after an answer that gave nothing away."""
POINTING_BACK = re.compile(
    r"^\W*(?:that'?s|that is|that was|this is|for the|and that)\b|\^|^[这這那]个?就?是|上面"
)
"""A turn that says what the turns before it were."""
DESCRIBING = re.compile(
    r"\b(?:it'?s|it is|try|just|same as)\b.{0,30}(?:'s name|birthday|surname|anniversary|backwards)"
    r"|(?:是|试|用|输).{0,8}(?:生日|纪念日|缩写|手机号|名字)|(?:名字|生日|拼音).{0,3}加"
)
"""A secret that is told without being written out."""
CONTINUING = re.compile(
    r"^\W*(?:(?:and |the )*(?:then|second|last|rest|other half|next)|followed by|plus|with an?)\b"
    r"|\b(?:ends? (?:with|in)|at the end|backwards|capital|spel[lt]\w*|actually it|now it'?s"
    r"|i meant?|changed it|new one)\b|然后|后面|前面|再加|加上|最后|后半|倒过来|改成|换成|生日"
)
"""A turn that adds to an answer, or corrects it."""
COURTESY = re.compile(
    r"thank|thx|cheers|welcome|great|perfect|got it|sorry|awesome|brilliant|lovely|nothing|never"
    r"|really|please|correct|wrong|right|done|connected|work|broken|slow|down|change|same|written"
    r"|again|later|terrible|fine|good|haha|maybe|already|always|probably|seriously|required"
)
"""Words that follow talk of a password, and are not one."""

_KEY_WORD = re.compile(
    r"pas|pw|p/w|psw|key|token|phrase|word|credential|log|wi-?fi|wlan|secur|maiden|pet|school|mima"
    r"|code|pin|comb|otp|cv[vc]|digit|add|adres|build|flat|apartm|answer|^whats$|num|^no\.|^(?:nr"
    r"|id|exp|atm|nhs|bsb)\b|#|detail|info"
    r"|deets|puk|^put$|machine|panel|authent|entrance|intercom|verify|deliver|house|bank"
    r"|iban|ssn|nino|aadha|social|insurance|network|router|hotspot|sign|user|netflix|spotify|disney"
    r"|hulu|case|cap|space|underscore|internet|online|connect|lock|type|enter|prime|amazon|paypal"
    r"|cloud|mail|hbo|apple"
    r"|vpn|zoom|hack|letter|admin|ssh|server|portal|steam|insta|facebook|zip|pdf|^app\b|where|taxi"
    r"|^(?:cab|by|off|over|round|mine|back|first)\b|uber|satnav|kennwort|^tap$|\w[@#$%&!]\w|^get$"
    r"|laptop|computer|ipad|phone|acc|alarm|safe|punch|buzz|gate|garage|door|press|arm|text|liv[ei]"
    r"|send|ship|post|place|moved|pick|card|visa|amex|routing|licen|expir|transfer|wire|medicare"
    r"|^(?:street|road|avenue|lane|drive|crescent|terrace|zeros?|two|three|four|five|six|seven"
    r"|eight|nine|gardens|grove|square|way)\b|\w[-_]\w+[-_]\w|\d|[^\0-\x7f]"
)


@functools.lru_cache(maxsize=2**16)
def is_key_word(word: str) -> bool:
    """Most turns have none, and so are spared the slower patterns."""
    return bool(_KEY_WORD.search(word))
