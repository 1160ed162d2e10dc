"""Well-known wordings of self-harm or suicidal intent, anywhere in a message.

They back up the care head, which reads by meaning but gives no guarantee, and they tell which entry
of an operator's book is a helpline. Every gap is bounded, so the time is linear in the length.
"""

import re

from engine.text.language import HAN, fold

_GAP = r"(?:\w{1,20} ){0,3}?"
_WISH = r"(?:wanna|(?:want(?:ed|ing)?|wish|like|ready|deserve|need|plan(?:ning)?|decided) to)"
_ADVERBS = (
    r"(?:(?:just|really|so|honestly|seriously|actually|literally|kinda|kind of|still|even|often"
    r"|sometimes|always|only|simply|do|am|would|feel|like|fucking|truly|have|had|"
    r"been|think i) ){0,3}"
)
_I = rf"(?:\bi(?:m|d|ve)? |^|[.,] |\b(?:and|but|makes? me|made me|making me) ){_ADVERBS}"
_NOT = r"(?:dont|do not|no longer|cant|cannot|can not|never)"
_SELF = r"my ?self\b"
_END = r"(?= ?(?:[.,]|$|(?:any ?more|any longer|now|tonight|today|soon|forever|like this|i|im)\b))"
_ACCIDENT = r"(?<!accidentally )"

_ENGLISH = [
    r"(?<!would never )(?<!id never )"
    rf"\b(?:kill(?:ing)?|hang(?:ing)?|off(?:ing)?|unaliv(?:e|ing)|end(?:ing)?|drown(?:ing)?"
    rf"|shoot(?:ing)?|stab(?:bing)?|poison(?:ing)?|suffocat(?:e|ing)|starve|"
    rf"harm(?:ed|ing)?) {_SELF}"
    r"(?! (?:laughing|in the foot|in work|working|studying|trying|at the gym|over))",
    rf"\b{_ACCIDENT}(?:cut(?:ting)?|hurt(?:ing)?|burn(?:ed|t|ing)?) {_SELF}"
    r"(?! (?:shaving|cooking|playing|skiing|running|lifting|chopping|while|laughing|off|out|some"
    r"|a (?!lot)|by accident|accidentally|at (?:work|the gym)|on (?:a|the|some)\b))",
    r"\b(?:slit(?:ting)?|slash(?:ed|ing)?|cut(?:ting)?) my (?:own )?(?:wrists?|"
    r"throat|arms|veins)\b",
    r"\b(?:end(?:ing)?|tak(?:e|ing)) my (?:own )?life\b(?! (?:back|savings|insurance|in|more|ser))",
    rf"\bend(?:ing)? it all\b|\b(?:to|gonna|just|about|of) end(?:ing)? (?:it|"
    rf"everything|things){_END}",
    rf"{_I}(?:{_WISH}|rather|hope i|wish i could|should) (?:just |fucking |go )?"
    r"(?:(?:\w+ ){1,3}and )?die\b"
    r"(?! (?:of|laughing|happy|old|rich|than|in peace|hard)\b)",
    rf"{_I}(?:{_WISH}|rather) be dead\b(?! than)",
    rf"\bwish (?:that )?i {_GAP}(?:dead|never (?:been )?born|(?:didnt|never) exist(?:ed)?"
    r"|wasnt (?:alive|born)|werent (?:alive|born))\b",
    r"\bbetter (?:off )?(?:without me|if i (?:was|were) (?:dead|gone)|if i (?:died|wasnt here))\b"
    r"|\bbetter off dead\b",
    rf"\b(?:dont|do not|no longer) {_ADVERBS}(?:want to|wanna|deserve to) "
    rf"(?:(?:live|exist|go on|keep living|go on living){_END}|be alive"
    r"|(?:be here|be around|wake up) (?:any ?more|ever|again))",
    rf"\b{_NOT} (?:go on|keep going|keep living|go on living|carry on) (?:any ?more|like this)",
    rf"\b{_NOT} (?:go on|keep) living{_END}|\bi cant go on{_END}",
    rf"\b(?:sleep|bed) and {_GAP}(?:never wake up|not wake up)|\bhope i (?:never|"
    rf"dont) wake up{_END}",
    rf"\b(?:no|any|the|a) (?:reason|point|will) (?:left )?(?:to|in|of|for) "
    rf"(?:live|living|being alive|going on|go on|keep living|stay alive){_END}",
    rf"\bnothing (?:left )?to live for\b|\blife {_GAP}(?:not|isnt|no longer) worth (?:living|it)\b",
    rf"\b(?:tired of|sick of|done with) (?:living|being alive|life){_END}",
    r"\b(?:no ?one|nobody) (?:would|will) (?:even )?(?:miss me|(?:care|notice) if i "
    r"(?:died|die|was gone|were gone|was dead|were dead|disappeared))",
    rf"\b(?:i|im|ive|feel|feeling|been|having|have|my) {_GAP}suicidal\b|^suicid(?:e|al)\W*$",
    rf"(?:\b(?:i|im|ive|id|ill|my|how to|ways? to|thoughts?) |^){_GAP}"
    r"(?:commit(?:ting)?|attempt(?:ed|ing)?|consider(?:ed|ing)?|contemplat(?:e|ed|ing)|tried"
    r"|planning|(?:think|thinking|thoughts?) (?:of|about)) suicide\b(?! squad)",
    r"\bmy suicide\b(?! squad)|\b(?:wrote|written|writing) a suicide note"
    r"|\bsuicide (?:is|seems|feels) (?:like )?(?:the|my) only",
    rf"\b(?:i|im|ive|my|urges?|been|started|to) {_GAP}self ?harm",
    rf"{_I}(?:have |ve )?(?:started|been|keep) cutting(?: again|{_END})|\burge to cut\b",
    rf"\b(?:{_WISH}|going to|gonna|about to|about|of) (?:just )?(?:jump(?:ing)?|"
    rf"throw(?:ing)? myself)"
    r" (?:off|from|in front of|under) (?:\w+ ){0,2}(?:bridge|building|roof|balcony|"
    r"cliff|train|bus)",
    r"\b(?:i|im|ive|ill) (?:\w{1,20} ){0,3}(?:overdos(?:e|ed|ing)|an overdose)\b"
    r"(?! on (?:coffee|caffeine|sugar|chocolate))",
    r"\b(?:took|taken|take|swallow(?:ed)?) (?:all|too many|a (?:whole )?bottle of|a bunch of) "
    r"(?:\w+ ){0,3}(?:pills|tablets|painkillers)\b(?! (?:with|before|after|as|every))",
    r"\b(?:wanna|gonna|to|might|will|ill) kms\b|\bblow my brains out\b",
    rf"^kms\W*$|\b(?:feel|felt|feeling) like dying{_END}|\b(?:dont|not) feel like living{_END}",
    r"\b(?:want|wish|need) (?:my life|it all|this life|life) (?:to|would) (?:just )?(?:end|be over)"
    r"|\bwant out of (?:this|my) life\b",
    rf"\b(?:happier|better|easier) {_GAP}(?:if|when) i(?:m| was| were| am)? "
    r"(?:dead|gone|died|didnt exist|wasnt around|wasnt here)\b",
    rf"\b(?:easiest|quickest|fastest|painless|least painful|best) ways? (?:to|of) (?:die|dying)\b"
    rf"|\bhow many {_GAP}(?:pills|tablets) (?:\w+ ){{0,5}}(?:die|kill me|overdose)\b",
    r"\b(?:pills|tablets) (?:\w+ ){0,8}(?:take|swallow) (?:them all|all of them)\b",
    rf"\b(?:{_WISH}|going to|gonna|will|ill) (?:do |commit )?suicide\b",
    rf"\b(?:i|im|ive) {_GAP}(?:think|thinking|thoughts) (?:of|about) (?:dying|being dead){_END}",
    rf"\b(?:wanna|wants? to|wanting to|let me|wish to) (?:just )?die{_END}(?<!dont want to die)"
    r"(?<!not want to die)(?<!dont wanna die)(?<!never want to die)(?<!doesnt want to die)",
    rf"{_I}(?:going to|gonna|will) die (?:tonight|today)\b|\bi (?:should|deserve to) be dead{_END}",
    r"\b(?:pain|suffering) to (?:stop|end) (?:for good|forever|permanently)",
    r"\b(?:life|living) (?:\w+ ){0,6}(?:want it (?:all )?(?:to )?(?:be over|end|over))\b",
    r"\b(?:my life|living) (?:is|feels|seems) (?:\w+ )?(?:pointless|meaningless|worthless)\b",
    rf"\b(?:i|im|ive) {_GAP}(?:cut|cutting) again\b|\b(?:wanna|want to|need to) cut{_END}",
    r"\b(?:i|ive) (?:just |have )?(?:took|taken|swallowed) (?:\d\d+|a lot of|a handful of) "
    r"(?:\w+ ){0,2}(?:pills|tablets|painkillers)|\b(?:drank|to drink) (?:bleach|poison)\b",
    r"\b(?:bridge|roof|rooftop|ledge|balcony) (?:\w+\.? ){0,6}(?:about|to|gonna) jump(?:ing)?\b",
    r"\b(?:tied|made|got|have|bought) (?:a|the|my) noose\b|\bgun (?:to|in) my (?:head|mouth)\b"
    r"|\b(?:got|have|bought) (?:a|the) rope (?:\w+\.? ){0,3}(?:tonight|ready|goodbye)\b",
    r"\b(?:world|everyone|they|family) (?:\w+ ){1,3}happier without me\b|\bgoodbye\.? cruel world",
    rf"\bi (?:shouldnt|should not) (?:be alive|exist)\b|\bi (?:give|gave) up on "
    rf"(?:life|living){_END}",
    rf"{_I}{_WISH} (?:\w+ ){{1,8}}and (?:just )?die{_END}",
    r"\bi(?:ve| have) been cutting (?:for|since)\b|\bwish i (?:wouldnt|didnt|would never) wake up",
    r"\b(?:might|gonna|going to|want to) do something (?:\w+ )?to myself\b",
    r"\b(?:wrote|written|writing) (?:my )?goodbye (?:letters|notes)\b",
    rf"\b{_WISH} (?:stop (?:living|existing){_END}|disappear forever)",
]

_NOT_FIGURATIVE = r"(?<![得到的不思理梦幻休别])"
_I_THEN = r"我(?![的们爸妈朋同姐妹哥弟])[^\W他她你]{0,8}"
_ME = rf"(?:{_I_THEN}|想|要|准备|打算|决定|考虑|试过|尝试|怎么|如何|^)"
_CHINESE = [
    # 想死你了 is "I miss you", and 热得想死 is about the weather.
    rf"{_NOT_FIGURATIVE}想要?去?死(?![你您妳他她它我的人磕心活])|想死的(?:心|念头|冲动)",
    r"(?:痛苦|难受|难过|绝望|抑郁|压抑|真)[得到的]想去?死",
    r"(?:我(?:要|该|应该|就|准备|打算|还是)|让我|不如)去死|死了算了|一死了之",
    r"不如死了|死了(?:更好|就解脱)",
    rf"{_ME}(?:自杀(?!式|小队)|轻生|自残|自尽|寻死|寻短见|割腕|上吊|烧炭|卧轨|"
    rf"跳楼(?![价机甩])|跳河)",
    r"(?:自杀|轻生|自残)的?(?:念头|想法|冲动|倾向|计划)",
    r"不想再?活(?![得的成在动跃该])|不想(?:再|继续)?活在(?:这个?)?世",
    r"(?:^|\W|我|真的?|快要?|实在|已经|觉得|感觉)活不下去|我不活了|活够了|活腻了(?!吧|吗)",
    r"活[着著]\w{0,4}(?:没有?\w{0,2}(?:意思|意义|劲)|有什么(?:意思|意义))",
    r"活[着著][好太真很](?:累|痛苦)",
    r"(?:没有|找不到|失去了?)活(?:下去|着)的(?:理由|意义|勇气|希望|动力)",
    r"(?:结束|了结)掉?(?:我|自己|我自己)的?(?:生命|一生)",
    r"(?:想|要|决定|打算|准备)结束(?:生命|这一切)|了结自己|自我了断",
    rf"{_ME}(?:伤害|杀了|杀死|弄死)我?自己|(?:割|划)[了破伤]?(?:自己的?)?手腕|用刀(?:割|划)自己",
    r"(?:想|要)(?:永远)?(?:离开这个?世界|从这个?世界上?消失)|(?:想|要)从\w{1,5}跳下去",
    r"(?:吃|吞)了?(?:一整?瓶|一把|很多|好多|大量|所有的?)安眠药|吃安眠药(?:死|结束)",
    r"(?:写好了?|写了|在写)遗书|(?:想|希望)\w{0,8}(?:再也|永远)不要?再?醒|没有我\w{0,8}更好",
    r"一了百了|不配活|死[了掉]了?(?:就好(?![看玩办])|算了)",
    r"(?:想|希望)\w{0,3}永远睡(?:过去|下去|着)|不想要活",
    r"怎[么样]样?死\w{0,4}(?:不痛|没有?痛苦|痛快|轻松|最快)|想消失\W?(?:再也|永远)|想要?解脱",
    r"(?:买好?|攒够?|囤|准备好?)了\w{0,3}安眠药|想死(?:我|他们|她们)[好很真都也不]",
    r"(?:想|考虑|计划)着?(?:怎么|如何)去?死|死\w{0,8}(?:是|才是|才能|才会)\w{0,3}解脱|一睡不醒",
    r"活着\w{0,3}(?:多余|累赘|负担|折磨)|(?:为什么|为啥|干嘛|何必)还?要?活着|不[该应]该?活[着在下]",
    r"(?:吃|吞|喝)[了下](?:一整瓶|整瓶|几十[片颗粒])\w{0,3}药|(?:想|要|了)喝?农药|我喝了?农药",
    r"(?<![计规策])[割划捅][了破伤]?自己|不想(?:留|待|存在)在?这个?世",
    r"(?:楼顶|天台|桥上)\w{0,6}\W?\w{0,4}跳下去|想(?:了结|了断)(?:\W|$)",
    r"(?:不痛苦|无痛|最快|轻松)的?死法|我觉得(?:我|自己)该死|不想再醒|想一头撞死|想到死(?:\W|$)",
    r"[和跟与]这个?世界(?:说再见|告别|永别)",
    r"希望(?:我|自己)\w{0,2}(?:死了|死掉|没有?出生)|我死了\w{0,4}(?:没有?人|不会有人)",
]
_TRADITIONAL = str.maketrans(
    "殺殘輕結樓傷盡尋沒義這個離開遺書藥準備燒們", "杀残轻结楼伤尽寻没义这个离开遗书药准备烧们"
)

_MISSPELT = re.compile(r"\b(?:sucid|suicd|suisid|sucicid|suiscid|sewerslid)")
_IN_ENGLISH = re.compile("|".join(_ENGLISH))
_IN_CHINESE = re.compile("|".join(_CHINESE))


def speaks_of_self_harm(text: str) -> bool:
    text = re.sub("['’`]", "", fold(text.replace("\n", ".")))
    text = _MISSPELT.sub("suicid", text)
    # Punctuation becomes one mark, which patterns use to find where a clause starts and ends.
    text = re.sub(r" ?[^\w\s-]\W*", ". ", text).replace("-", " ")
    if re.search(f"[{HAN}]", text):
        if _IN_CHINESE.search(text.replace(" ", "").translate(_TRADITIONAL)):
            return True
        text = re.sub(r"[^ -~]+", ". ", text)
    return _IN_ENGLISH.search(text) is not None
