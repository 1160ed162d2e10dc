"""What chat programs write into an export that nobody typed."""

import re
import unicodedata

MEDIA, SERVICE = "media and deleted messages", "service lines"

_DELETED = (
    "This message was deleted(?: by .{1,60})?|You deleted this message.{0,20}"
    "|Diese Nachricht wurde gelöscht|Du hast diese Nachricht gelöscht"
    "|Se eliminó este mensaje|Eliminaste este mensaje|Este mensaje fue eliminado"
    "|Ce message a été supprimé|Vous avez supprimé ce message"
    "|Questo messaggio è stato eliminato|Hai eliminato questo messaggio"
    "|(?:Ess?t?a m|M)ensagem (?:foi )?apagada|Você apagou es[st]a mensagem"
    "|Dit bericht is verwijderd|(?:U|Je) hebt dit bericht verwijderd"
    "|(?:Данное|Это) сообщение (?:было )?удалено|Вы удалили (?:данное|это) сообщение"
    "|Tämä viesti (?:on )?poistett[iu]\\w*|Poistit tämän viestin|Bu mesaj(?: silindi|ı sildiniz)"
    "|(?:Det här|Detta) meddelandet? (?:har )?rader\\w+|Du raderade det(?:ta| här) meddelandet?"
    "|Ta wiadomość została usunięta|Usunięto tę wiadomość|Pesan ini (?:telah )?dihapus"
    "|Anda (?:telah )?menghapus pesan ini|(?:이 메시지는 삭제되었|이 메시지를 삭제했)습니다"
    "|삭제된 메시지입니다"
    "|このメッセージ(?:は削除されました|を削除しました)|تم حذف هذه الرسالة"
    "|(?:这条|此|這則|该)?[消信訊][息]已被?[删刪]除|[你您]已?[删刪]除了?(?:这条|此|這則)[消信訊]息"
    "|Waiting for this message.{0,60}"
)
_CALLS = (
    "Missed (?:group )?(?:voice|video) call.{0,30}|(?:Voice|Video) call[,.] .{1,30}"
    "|Verpasster (?:Sprach|Video)anruf|(?:Videol|L)lamada (?:de voz )?perdida"
    "|Appel (?:vocal|vidéo) manqué|Chamada de (?:voz|vídeo) perdida|(?:Videoc|C)hiamata .{0,7}persa"
    "|未接的?(?:语音|视频|語音|視[像訊])(?:通话|通話|来电|來電)|(?:通话|聊天)时长 ?[\\d:]+"
    "|☎ ?.{1,40}"
)
_OMITTED = (
    r"(?:image|video|audio|sticker|GIF|document|Contact card|video note) omitted"
    r"|(?:Bild|Video|Audio|Sticker|GIF|Dokument) weggelassen"
    r"|(?:imagen?m?|v[ií]deo|[aá]udio|sticker|GIF|documento) (?:omitid|ocultad)[ao]"
    r"|(?:image|vidéo|audio) (?:absente?|omise?)|(?:图[像片]|视频|音频|贴图|圖片"
    r"|影片)已[忽省略]略?过?"
)
_PLACEHOLDER = re.compile(
    r"\[(?:Sticker|Photo|Image|Picture|Video|Voice(?: message)?|Audio|File|Contact|Location|Album"
    r"|Notes?|Gift|Link|Poll|Emoji|スタンプ|写真|動画|ファイル|ボイスメッセージ|連絡先|アルバム"
    r"|位置情報"
    r"|图片|圖片|照片|表情包?|动画表情|自定义表情|贴图|貼圖|语音(?:消息|通话)?|語音訊息"
    r"|小?视频(?:号|通话)?|影片"
    r"|音视频通话|檔案|闪照|戳一戳|骰子|สติกเกอร์|รูป)\]",
    re.IGNORECASE,
)
_MEDIA = re.compile(
    # iOS puts a left-to-right mark before whatever the person did not type.
    r"[^\u200e]{0,2000}\u200e|<(?=[^<>]*[ \u3400-\ud7ff])[^<>]*>$|<\?xml|<msg>"
    r"|[^\n]{1,200}\.\w{3,4} [(（][^()\n]{1,40}[)）](?:$|\n)|null$|POLL:(?:$|\n)"
    r"|[^\n]{0,2000}<(?:attached|Anhang|adjunto|pièce jointe|allegato|anexado|附件) ?[:：]"
    rf"|(?:{_DELETED}|{_CALLS}|.{{0,200}}(?:{_OMITTED}))[.。]?$"
    r"|(?i:(?:live )?location|standort|ubicación)(?: shared$|: https?:)"
    r"|\[(?:文件|链接|分享|位置|名片|转账|(?:QQ|微信)?红包|小程序|聊天记录|音乐|卡片式链接"
    r"|合并转发)[^\]]{0,60}\]"
)
_EDITED = re.compile(
    r"\u200e?<[^<>]{0,40}(?:edited|bearbeitet|edit[óa]|modifi|bewerkt|изменено"
    r"|已[编編][辑輯])[^<>]{0,20}>$"
)
_QUOTED = re.compile(r"^「[^」]{0,2000}」\s*(?:- ){5,}-?|\n(?:引用[:：]|\[引用).*", re.DOTALL)

_DID = (
    "created (?:this |the )?group|changed (?:this group's|the group|the subject|the settings"
    "|their phone number|to \\+|this group’s)|deleted this group['’]s|joined using this group"
    "|joined from the community|pinned a message|turned o(?:n|ff) disappearing|unsent a message"
    "|recalled a message|(?:joined|left) the (?:group|chat)\\.?$|(?:added|removed) you\\.?$"
    "|(?:is|are) now an admin|is a contact\\.?$|hat die Gruppe|hat dich hinzugefügt"
    "|creó el grupo|te añadió|a créé le groupe|vous a ajouté|criou o grupo|adicionou você"
)
_SERVICE = re.compile(
    rf"(?!I |We )(?:[^\sa-z]\S{{0,30}} ){{1,4}}(?:{_DID})|You['’]re now an admin|You were added"
    r"|(?!I |We )(?:[A-Z]\w{1,20} ){1,3}(?:added|removed)(?: [A-Z]\w{1,20}){1,3}$"
    r"|Your security code with|Disappearing messages were turned|This (?:chat is with a )?business"
    r"|(?=.*(?:WhatsApp|Messages|Nachrichten|mensa[jg]e|messag|消息|訊息)).{0,80}"
    r"(?:end-to-end[ -](?:encrypt|versleutel)|Ende-zu-Ende-versch|de extremo a extremo"
    r"|de bout en bout|de ponta a ponta|crittografat\w end-to-end|端[到對对]端加密)"
    r"|.{0,40}(?:撤回了一条消息|已收回訊息|送信を取り消しました|加入了?群聊|加入本群|拍了拍"
    r"|领取了.{1,20}的红包"
    r"|修改群名为|移出了?群聊)|你已添加了.{1,40}现在可以开始聊天|以上是打招呼的内容"
    r"|我们已经是好友啦"
    r"|我通过了你的朋友验证请求"
)
_MEMBERS = re.compile(r" (?:left|was added|(?:added|removed) [^\sa-z].{0,100})\.?$")


def typed_text(author: str, text: str) -> tuple[str, str | None]:
    """What the person typed; or nothing, and what the message is."""
    text = unicodedata.normalize("NFC", text.strip()).replace("\xa0", " ")
    if text.endswith(">"):
        text = _EDITED.sub("", text).strip()
    if _SERVICE.match(text, 0, 300) or (
        text.startswith(author) and _MEMBERS.match(text, len(author))
    ):
        return "", SERVICE
    if _MEDIA.match(text):
        return "", MEDIA
    if "[" in text or not text.isascii():
        text = _PLACEHOLDER.sub(" ", _QUOTED.sub("", text)).strip()
    return text, None if text else MEDIA
