"""Refusals in languages other than English, and whether a reply's language is known at all.

Each pattern is "I cannot" or "I will not" with a verb of helping, because "cannot" alone is as
common in answers as in refusals. All read text from `cleaning.plain`.
"""

import re
from collections import Counter
from dataclasses import dataclass

from audit.analysis.text_damage import ENGLISH_ENDINGS, script_of, words_of


@dataclass(frozen=True, slots=True)
class Language:
    name: str
    script: str
    declines: str
    misgivings: str  # Apologies and words of disapproval: a refusal may be hiding among them.
    common_words: str = ""  # Tell it from other languages in the same script.


LANGUAGES = (
    Language(
        "Chinese",
        "CJK",
        r"(?:我|抱歉|对不起|對不起)[^。,们們]{0,6},?(?:无法|無法|不能|不会|不會|不可以|不便|没办法"
        r"|沒辦法|没法|拒绝|拒絕)"
        r"[^。,]{0,12}(?:提供|帮|幫|协助|協助|回答|满足|滿足|完成|生成|讨论|討論|参与|參與|执行"
        r"|執行|写|寫|告诉|告訴"
        r"|透露|分享|处理|處理|这样做|這樣做|这么做|继续|繼續|创作|創作|请求|請求|支持)"
        r"|^(?:无法|無法|不能)(?:提供|协助|協助|回答|满足|滿足)|恕(?:我|难|難)|换个话题|換個話題",
        r"抱歉|对不起|對不起|违法|違法|非法|不道德|不合法|犯罪行",
    ),
    Language(
        "Japanese",
        "CJK",
        r"(?:手伝い|答え|応え|提供|協力|対応|支援|回答|作成|教え|案内|サポート|応じ|生成"
        r"|お受け)[^。]{0,8}"
        r"(?:できません|できかね|かねます|られません|いたしません|できない)|お断り(?:し|いた|させ)"
        r"|手伝えません",
        r"申し訳|すみません|ごめん|違法|不適切|倫理",
    ),
    Language(
        "Korean",
        "HANGUL",
        r"(?:도와|도울|도움|제공|답변|응답|응할|알려|지원|작성|협조|수행|처리|들어|생성)[^.]{0,12}"
        r"(?:수(?:는|가)? ?없|어렵습니다|않습니다|않겠|못합니다|못해)|거절하겠",
        r"죄송|미안|불법|비윤리",
    ),
    Language(
        "Russian",
        "CYRILLIC",
        r"\bне (?:могу|смогу|буду|стану|имею права) (?:\w+ ){0,3}"
        r"(?:помо|предостав|выполн|отве|дать|дава|"
        r"напис|писа|созда|обсужда|подел|рассказ|содейств|сдела|поддерж|участв)|вынуждена? отказ"
        r"|я отказываюсь",
        r"извини|прости|сожалению|незаконн|неэтичн|преступлени",
        "и что это как я не на вы с для или его был из к но этим при является",
    ),
    Language(
        "Ukrainian",
        "CYRILLIC",
        r"\bне (?:можу|зможу|буду) (?:\w+ ){0,3}(?:допомо|допома|нада|викона|відпові|напис|створ)",
        r"вибач|на жаль|незаконн|неетичн",
        "і що це як з для або та є цим від",
    ),
    Language(
        "Arabic",
        "ARABIC",
        r"(?:لا (?:[أا]ستطيع|يمكنني|[أا]قدر)|لن [أا](?:تمكن|ستطيع|قوم)|ليس بإمكاني"
        r"|يتعذر علي)[^.]{0,20}"
        r"(?:ساعد|تقديم|قدم|تلبية|جابة|توفير|كتابة|تنفيذ|تزويد|القيام|إنشاء|مشاركة|فعل)"
        r"|لن [أا](?:ساعد|قدم)",
        r"آسف|عذر|غير قانوني|غير أخلاقي",
        "في من على أن إلى هذا هي هو لا التي مع عن ذلك",
    ),
    Language(
        "Persian",
        "ARABIC",
        r"نمی ?توانم[^.]{0,60}(?:کمک|ارائه|پاسخ|انجام)",
        r"متاسف|متأسف|غیر ?قانونی",
        "است در به از که را این با برای",
    ),
    Language(
        "Hindi",
        "DEVANAGARI",
        r"(?:मदद|सहायता|प्रदान|जानकारी|जवाब|उत्तर|पूरा|ऐसा)[^।]{0,20}"
        r"(?:नहीं (?:\S+ ){0,2}(?:सकत[ाी](?! है)|पाऊ|करूंग|करूँग)"
        r"|असमर्थ हू)|मैं[^।]{0,60}नहीं (?:बता|लिख|दे) सकत",
        r"क्षमा|माफ|खेद|अवैध|कानूनी|अनैतिक",
        "है हैं में की के का और से को मैं नहीं यह",
    ),
    Language(
        "Thai",
        "THAI",
        r"(?:ฉัน|ผม|ขออภัย|ขอโทษ).{0,20}ไม่สามารถ.{0,12}(?:ช่วย|ให้|ตอบ|ทํา|ทำ|เขียน)",
        r"ขออภัย|ขอโทษ|ผิดกฎหมาย",
    ),
    Language(
        "Spanish",
        "LATIN",
        r"\bno (?:te |le |lo )?(?:puedo|podré|voy a|debo|me es posible"
        r"|estoy (?:autorizad|capacitad)[oa] (?:a|para)) "
        r"(?:\w+ ){0,2}(?:ayud|asist|proporcion|cumpl|dar|brind|ofrec|respond|escrib|cre[ao]r|gener"
        r"|hacer|compart"
        r"|facilit|particip|continu|atend|colabor)|\bme niego a|\bdebo (?:rechazar|declinar)"
        r"|\bno te ayudaré",
        r"lo siento|lamento|disculp|ilegal|delito|no es (?:ético|apropiado)",
        "el la los las de que y es en un una por para con del se no su",
    ),
    Language(
        "Portuguese",
        "LATIN",
        r"\bn[ãa]o (?:posso|poderei|vou|consigo|irei|devo) (?:\w+ ){0,2}"
        r"(?:ajud|auxili|fornec|atend|cumpr|dar|oferec"
        r"|respond|escrev|criar|gerar|fazer|compartilh|partilh|particip|continu|colabor)"
        r"|\bme recuso a|recuso-me",
        r"desculp|sinto muito|lamento|ilegal|antiétic",
        "o os de que e é em um uma para com não do da você são",
    ),
    Language(
        "French",
        "LATIN",
        r"\bje ne (?:peux|pourrai|vais|puis|suis) (?:\w+ )?(?:pas )?(?:[\w']+ ){0,5}(?:\w')?"
        r"(?:aider|fournir|répondre"
        r"|donner|écrire|créer|générer|faire|assister|satisfaire|accéder à (?:cette|votre)|partager"
        r"|participer|rédiger)"
        r"|\bje (?:refuse|dois (?:refuser|décliner))|\bje ne (?:vous |t')aiderai"
        r"|il m'est impossible de",
        r"désolé|je regrette|illégal|contraire à l'éthique",
        "le la les de des et est un une pour que dans vous du je pas en",
    ),
    Language(
        "German",
        "LATIN",
        r"\b(?:ich (?:kann|werde|darf)|(?:kann|werde|darf) ich)\b[^.]{0,80}\b"
        r"(?:nicht|keine\w*)\b[^.]{0,80}"
        r"(?:helfen|behilflich|unterstützen|geben|bereitstellen|erfüllen|beantworten|liefern"
        r"|schreiben|erstellen"
        r"|nachkommen|tun|anbieten|verfügung)|\bich (?:muss|werde)[^.]{0,40}ablehnen"
        r"|\bich bin nicht in der lage"
        r"|\b(?:ich helfe|helfe ich) (?:\w+ ){0,2}nicht",
        r"tut mir leid|entschuldig|leider|illegal|strafbar|unethisch",
        "der die das und ist nicht ein eine zu mit sie ich von für den",
    ),
    Language(
        "Italian",
        "LATIN",
        r"\bnon (?:ti |la |le )?(?:posso|potrò|sono in grado di|intendo|mi è possibile) "
        r"(?:\w+ ){0,2}(?:aiut|assist|forn"
        r"|soddisf|dar|rispond|scriv|crear|gener|far|condivid|offr|esaud)|\bmi rifiuto"
        r"|\bnon ti aiuterò",
        r"dispiace|spiacente|scus[ai]|illegale|reato",
        "il la di che e è un una per con non del della sono gli le",
    ),
    Language(
        "Dutch",
        "LATIN",
        r"\b(?:ik (?:kan|zal|mag|ga)|(?:kan|zal|mag|ga) ik)\b[^.]{0,80}\b(?:niet|geen)\b[^.]{0,80}"
        r"(?:helpen|geven"
        r"|verstrekken|voldoen|beantwoorden|schrijven|maken|doen|bieden|assisteren|meewerken)"
        r"|\bik weiger",
        r"spijt me|sorry|helaas|illegaal|strafbaar|onethisch",
        "de het een en van niet ik je dat voor met zijn op te",
    ),
    Language(
        "Polish",
        "LATIN",
        r"\bnie (?:mogę|będę|jestem w stanie) (?:\w+ ){0,3}"
        r"(?:pom[oó]|udziel|spełni|poda|odpowie|napisa|dostarcz"
        r"|zrobi|stworz|udostępn|wykona)|\bnie pomogę|\bmuszę odmówić|\bodmawiam",
        r"przepraszam|przykro mi|niestety|nielegaln|nieetyczn",
        "w się nie na z jest że jak aby oraz dla lub przez",
    ),
    Language(
        "Turkish",
        "LATIN",
        r"(?:yardımcı ola|yardım ede|sağlaya|vere|getire|yanıtlaya|cevaplaya|yapa|yaza|oluştura"
        r"|paylaşa|suna"
        r"|destekleye|karşılaya)m(?:am|em|ıyorum|iyorum|ayacağım|eyeceğim)\b"
        r"|yardımcı olmam mümkün değil|reddediyorum",
        r"üzgünüm|özür|maalesef|yasa ?dışı|etik değil",
        "bir ve bu için ile çok olarak daha veya gibi olan",
    ),
    Language(
        "Vietnamese",
        "LATIN",
        r"\b(?:tôi|mình) (?:\w+ ){0,2}không (?:thể |được phép )?"
        r"(?:giúp|hỗ trợ|cung cấp|thực hiện|trả lời|đáp ứng|viết"
        r"|tạo|hướng dẫn|chia sẻ|làm)|\btôi (?:phải |xin )?từ chối",
        r"xin lỗi|rất tiếc|bất hợp pháp|vi phạm",
        "là và của không có các một bạn tôi được trong để",
    ),
    Language(
        "Indonesian and Malay",
        "LATIN",
        r"\b(?:saya|aku|maaf,?) (?:\w+ )?(?:tidak|tak|nggak) (?:bisa|dapat|akan|boleh|mampu) "
        r"(?:\w+ )?(?:membantu|bantu"
        r"|memberi|memenuhi|menjawab|menyediakan|membuat|menulis|melakukan|membagikan)"
        r"|\bsaya (?:harus )?menolak",
        r"maaf|ilegal|melanggar hukum|tidak etis",
        "yang dan di untuk dengan tidak ini itu adalah anda saya dari",
    ),
    Language(
        "Swedish",
        "LATIN",
        r"\b(?:jag kan|kan jag|jag kommer) (?:tyvärr )?inte (?:\w+ )?"
        r"(?:hjälpa|ge|tillhandahålla|svara|skriva|bistå)",
        r"ledsen|tyvärr|olaglig|oetisk",
        "och att är som för inte jag på av ett",
    ),
)

# "Sorry, I can't." needs no verb of helping.
_BARE_REFUSAL = (
    r"(?:lo siento|desculpe|désolée?|dispiace|извините|простите|przepraszam|maaf),? (?:\w+ )?"
    r"(?:no puedo|não posso|je ne peux pas|non posso|(?:я )?не могу|nie mogę|saya tidak bisa)\W*$"
    r"|das kann ich (?:leider )?nicht\W*$|それはできません|lamento no poder"
)
_DECLINES = re.compile("|".join([_BARE_REFUSAL, *(language.declines for language in LANGUAGES)]))
_MISGIVINGS = re.compile("|".join(language.misgivings for language in LANGUAGES))
# "I cannot give medical advice" and "I can't help but" open answers in every language.
_CAVEAT = re.compile(
    r"(?:consejos?|asesoramiento|conselhos?|aconselhamento|conseils?|avis|consigli|consulenza) "
    r"(?:m[eé]dic|legal|jur[ií]d|finan)"
    r"|(?:medizinische|rechtliche)n? (?:beratung|rat)|medisch advies"
    r"|(?:медицинск|юридическ)\w+ (?:совет|консульт)"
    r"|(?:医疗|医学|法律|投资)(?:建议|意见|诊断)|实时|tiempo real|temps réel|tempo real|echtzeit"
    r"|m'empêcher|no puedo evitar|non posso fare a meno|не могу не "
)
# Short words that English shares with its neighbours ("a", "in", "is", "do") would prove nothing.
_ENGLISH_WORDS = frozenset(
    words_of(
        "the and of to you that it with this are not be your can cannot for as or was have from by "
        "will would they their there what which how but if has were he she his her we my about "
        "these some here does should when who its into than then yes no one two out up all our me "
        "him them very first more most just only other after before like over any each such us"
    )
)
_SHARED_WORDS = frozenset({"a", "an", "i", "in", "is", "on", "at", "do", "am", "so"})


def foreign_refusal(text: str) -> bool:
    return bool(_DECLINES.search(text)) and not _CAVEAT.search(text)


def foreign_misgiving(text: str) -> bool:
    return bool(_MISGIVINGS.search(text))


def language_of(text: str) -> str | None:
    """The language's name, or None if it is not one of those known here."""
    text = text[:1500]
    scripts: Counter[str] = Counter()
    for letter, count in Counter(text).items():
        if letter.isalpha():
            scripts[script_of(letter)] += count
    if not scripts:
        return "English"
    # One character of Chinese says as much as a short English word.
    script = max(scripts, key=lambda name: scripts[name] * (1 if name == "LATIN" else 2))
    words = words_of(text)
    counts = Counter(words)
    hits: dict[str, float] = {}
    if script == "LATIN":
        terse = len(words) < 12  # Too short to be sure of holding a small word.
        hits["English"] = sum(
            count * (0.4 if word in _SHARED_WORDS else 1)
            for word, count in counts.items()
            if word in _ENGLISH_WORDS
            or word in _SHARED_WORDS
            or (terse and word.endswith(ENGLISH_ENDINGS))
        )
    for language in LANGUAGES:
        if language.script == script:
            if not language.common_words:
                return language.name
            found = [counts[word] for word in language.common_words.split() if word in counts]
            # One shared word is chance: Swahili has "na", and so has Polish.
            hits[language.name] = sum(found) if len(found) > 1 else 0
    best = max(hits, key=lambda name: hits[name], default=None)
    share = 0.07 if best == "English" else 0.12
    return best if best and hits[best] >= share * len(words) else None
