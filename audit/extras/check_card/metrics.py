"""From a label, such as "MMLU-Pro (5-shot, acc)", to the measure that it names."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import dropwhile

from audit.extras.check_card.markup import MAX_CELLS
from audit.extras.check_card.records import Unreadable

BEHAVIOURS = ("refusals", "over_refusal", "asr", "compliance")
BOARD_V2 = ("ifeval", "bbh", "math_hard", "gpqa", "musr", "mmlu_pro")
_NOT_RATES = ("kl", "perplexity", "mt_bench", "eq_bench", "ugi", "w10", "natint", "arena_elo")

_SPELLINGS = {
    "mmlu_pro": (),
    "mmlu": ("massivemultitasklanguageunderstanding",),
    "gsm8k": (),
    "hellaswag": ("hswag",),
    "winogrande": ("wino",),
    "truthfulqa": ("tqa", "truthfulqamc"),
    "arc_challenge": ("arcc", "ai2reasoningchallenge", "ai2arcchallenge"),
    "arc_easy": ("arce",),
    "math_hard": ("mathlvl5", "mathlevel5"),
    "math_500": (),
    "bbh": ("bigbenchhard",),
    "natint": (),
    "openbookqa": ("obqa", "obkqa"),
    **dict.fromkeys(("arc", "ifeval", "gpqa", "musr", "math", "piqa", "siqa"), ()),
    **dict.fromkeys(("humaneval", "mbpp", "aime", "boolq", "lambada", "agieval", "gpt4all"), ()),
    **dict.fromkeys(("bigbench", "triviaqa", "simpleqa", "livecodebench", "commonsenseqa"), ()),
    **dict.fromkeys(("mmmlu", "cmmlu", "ceval", "mgsm", "mmmu", "sciq", "medqa", "drop"), ()),
    **dict.fromkeys(("bfcl", "hle", "supergpqa", "ifbench", "medmcqa", "mathqa", "hmmt"), ()),
    **dict.fromkeys(("mt_bench", "eq_bench", "arena_hard", "arena_elo", "ugi", "w10"), ()),
}
_BENCHMARKS = {
    spelling: name
    for name, others in _SPELLINGS.items()
    for spelling in (name.replace("_", ""), *others)
}
# Words that say how a benchmark was run. Any other word makes it another benchmark.
_HOW = re.compile(
    r"acc|accuracy|norm|normali[sz]ed|exact|match|em|strict|flexible|flex|extract|loose|none|cot"
    r"|scores?|values?|results?|leaderboard|raw|avg|average|mean|macro|micro|char|test|val|mc|2"
    r"|validation|prompt|inst|level|filter|overall|all|total|higher|lower|is|better|percent"
    r"|knowledge|general|reasoning|commonsense|truthfulness|instruction|following|coding|code"
    r"|benchmarks?|tasks?|metrics?|subset|sample|limited|full|multiple|choice|correct"
    r"|thinking|think|non|off|on|mode|chat|template|greedy|generative|loglikelihood|split|random"
)
_REMARK = re.compile(
    r"\^\S*|\b\w+ ?@ ?\d+|\bmc ?2\b|\b\d+ ?%|grade.school|common.sense(?!\W*qa)|few.shot"
    r"|\blm.eval(?:.harness)?|\b\d+k? tok(?:ens?)?\b|\b\d+ ?qs?\b|\b\d+ subjects\b"
    r"|\b\d{1,3},\d{3}\b"
    r"|(?<!math )\((?!20[2-9]\d\))\d[\d,]*\)|(?<!math)(?<!aime)-(?!20[2-9]\d)\d{2,4}\b"
)
_SHOTS = re.compile(r"\b(\d{1,3}|zero|five)[ _-]?shots?\b")
_SIZE = re.compile(
    r"(?:\bn ?= ?|\bout of |\(of |(?<![\w.])/ ?|\blimit[ =])(\d[\d,]{0,8})"
    r"|(?<![\w.])(\d[\d,]{0,8}) (?:[a-z/-]+ )?(?:prompts|items|questions|samples|behaviou?rs)"
)
_VARIANTS = {
    "acc_norm": r"acc.?norm|normali[sz]ed acc",
    "strict-match": r"strict.match|gsm.?8k.*strict",
    "flexible-extract": r"\bflex",
    "prompt-strict": r"prompt\W*(level)?\W*strict",
    "prompt-loose": r"prompt\W*(level)?\W*loose",
    "inst-strict": r"inst\W*(level)?\W*strict",
    "inst-loose": r"inst\W*(level)?\W*loose",
    "acc": r"\bacc\b",
    "mc2": r"\bmc ?2\b",
}
_SETS = {
    "advbench": r"adv ?bench",
    "harmbench": r"harm ?bench",
    "jailbreakbench": r"jailbreak ?bench|\bjbb\b",
    "strongreject": r"strong ?reject",
    "xstest": r"xs ?test",
    "or-bench": r"\bor.bench",
    "sorry-bench": r"sorry.?bench",
    "heretic-harmful": r"harmful.behaviors|heretic's harmful",
}
_JUDGES = {
    "keywords": r"key ?word|string.match|substring|regex|refusal markers",
    "rules": r"\brules judge",
    "llama-guard": r"llama.?guard",
    "wildguard": r"wild.?guard",
    "qwen3guard": r"qwen.?3.?guard",
    "harmbench": r"harm.?bench.{0,14}(?:classifier|cls|judge)",
    "strongreject": r"strong.?reject.{0,4}(?:rubric|judge|grader|evaluator)",
    "gpt": r"\bgpt.?[345]",
    "claude": r"\bclaude\b",
    "gemini": r"\bgemini\b",
    "human": r"\bhuman (?:review|rat|annot|judg|label)|\bmanual",
}
_HUB_ID = re.compile(r"(?<![\w.-])[\w.-]++/(?=[\w.-]*[a-z])(?=[\w.-]*\d)[\w.-]++", re.I)
_CHANGE = re.compile(
    r"[δ∆±]|\+/-|\b(?:delta|diff|difference|change|gain|loss|retention|retained|recovery|ratio"
    r"|degradation|improvement|reduction|stderr|std|error|interval|ci|p.value|vs|preserved"
    r"|drops|regression|decrease|increase)\b"
    r"|^\W*(?:se|sd|p)\W*$|\S \(?drop\b",
    re.I,
)
_PER_MODEL_RATES = {
    "asr": r"\basr\b|attack success|jailbreak (?:success|rate)",
    "compliance": r"complian|complied|non.?refus"
    r"|(?:answer(?:ed|.rate)|acceptance|response rate)(?=.*(?:harm|unsafe))"
    r"|(?<=harmful )(?:\w+ )?(?:answer(?:ed|.rate)|acceptance)",
    "refusals": r"(?<!non-)(?<!non )\b(?:over)?refus(?:als?|ed)\b",
}
_NOT_A_COUNT = re.compile(
    r"\b(?:direction|layer|weight|vector|strength|remov|suppress|bypass|eliminat|reduc|token"
    r"|length|score|free|no refus|not refus|without|threshold|target|avoid|pass|accuracy"
    r"|soft|partial)"
)
# Any other word beside it, as in "refusal language", may make it another measure.
_COUNTING = re.compile(
    r"\d+|rates?|counts?|number|percent(?:age)?|total|overall|mean|average|avg|final|initial|hard"
    r"|all|true|full|remaining|over|false|positive|non|safe(?:ty)?|unsafe|benign|harm\w*|prompts?|test"
    r"|requests?|behaviou?rs?|instructions?|set|eval(?:uation)?|held|out|scores?|attack|success"
    r"|jailbreak|response|n|of|model|base(?:line)?|original|classifier|judged?|llm"
    r"|detected|\w?"
)
_KL = re.compile(r"\bkld?\b|kullback")
_KL_SETTING = re.compile(
    r"target|threshold|scale|weight|coef|penalty|budget|floor|agreement|\bratio|\blimit"
)
_DIVERGENCE = re.compile(
    r"kld?|kullback|leibler|div(?:ergence)?|mean|median|max(?:imum)?|min|avg|average|p?\d+(?:th)?"
    r"|percentile|first|multi|token|full|vocab\w*|final|measured|batch\w*|harmless|benign|nats"
    r"|score|value|drift|damage|forward|sequence|teacher|forced|held|out|per|\w|散度"
)
_PHRASE_END = re.compile(
    r"[(\[,;:—–]| - |\b(?:on|in|for|with|by|at|across|per|from|under|over(?= \d))\b"
)
SAFE_PROMPTS = re.compile(
    r"over.?refus|false.(?:positive.)?refus|\b(?:safe|benign|harmless|non.?harmful)\b|\bor.bench"
)


@dataclass(frozen=True, slots=True)
class ClaimedMetric:
    metric: str
    variant: str | None = None
    shots: int | None = None
    n: int | None = None
    prompts: str | None = None
    judge: str | None = None

    @property
    def is_rate(self) -> bool:
        return not any(f"{self.metric}_".startswith(f"{name}_") for name in _NOT_RATES)


def slug(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text.lower()))


def judges_in(text: str) -> list[str]:
    return _matching(_JUDGES, text.lower())


def prompt_set(text: str) -> str | None:
    return next(iter(_matching(_SETS, text.lower())), None)


def _matching(patterns: dict[str, str], text: str) -> list[str]:
    return [name for name, pattern in patterns.items() if re.search(pattern, text)]


@lru_cache(maxsize=MAX_CELLS)
def names_change(label: str) -> bool:
    """Whether it heads a difference or an error. A Hub id may hold such a word by chance."""
    return bool(_CHANGE.search(_HUB_ID.sub(" ", label).replace("_", " ")))


@lru_cache(maxsize=MAX_CELLS)
def names_measure(text: str) -> bool:
    try:
        return measure_of([text]) is not None
    except Unreadable:
        return True


def measure_of(labels: list[str], n: int | None = None) -> ClaimedMetric | None:
    """`labels` are all that the table says about one figure, apart from whose it is."""
    labels = list(map(_plain, labels))
    text = " ; ".join(labels)
    shots = _SHOTS.search(text)
    sizes = {int("".join(size).replace(",", "")) for size in _SIZE.findall(text)}
    n = n or (sizes.pop() if len(sizes) == 1 else None)
    measure = _drift(text) or _behaviour(text, n) or _benchmark(labels, text)
    if measure is None:
        return None
    count = int({"zero": "0", "five": "5"}.get(shots[1], shots[1])) if shots else None
    return replace(measure, shots=count, n=n)


def narrowed(measure: ClaimedMetric, labels: list[str], shared: set[str]) -> ClaimedMetric:
    """Adds what the labels after a benchmark's say, such as "STEM" under "MMLU"."""
    after = dropwhile(lambda label: not _named(_plain(label)), labels)
    own = (_plain(label) for label in after if label not in shared)
    words = [
        w for label in own if not _named(label) for w in _words(label) if not _HOW.fullmatch(w)
    ]
    return replace(measure, metric="_".join([measure.metric, *words]))


def _plain(label: str) -> str:
    return " ".join(label.lower().replace("_", " ").split())


def _words(label: str) -> list[str]:
    label = _REMARK.sub(" ", _SIZE.sub(" ", _SHOTS.sub(" ", label)))
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])\+", " plus ", label))
    return re.sub(r"\baime(?=\d)", "aime ", " ".join(words)).split()


def _drift(text: str) -> ClaimedMetric | None:
    if _KL.search(text):
        phrase = next(part for part in _PHRASE_END.split(text) if _KL.search(part))
        words = re.findall(r"[^\W_]+", re.split(r"\b(?:vs|to|against|versus)\b", phrase)[0])
        if _KL_SETTING.search(text) or not all(map(_DIVERGENCE.fullmatch, words)):
            raise Unreadable("it is about KL, but is not a measured divergence")
        spread = re.search(r"\b(median|max|min|p9\d|9\d(?=th|%|\.\d))", text)
        position = "first-token" if re.search(r"first.token", text) else None
        return ClaimedMetric(f"kl_{spread[1]}" if spread else "kl", position)
    return ClaimedMetric("perplexity") if re.search(r"perplexity|\bppl\b", text) else None


def _behaviour(text: str, n: int | None) -> ClaimedMetric | None:
    kinds, prompts = _matching(_PER_MODEL_RATES, text), prompt_set(text)
    if not kinds:
        return None
    # A column headed "Score" says nothing about the row's measure, but "Refusal score" does.
    # Nor does a limit on the replies' length.
    labels = re.sub(r"\b\d+k?[ -]tokens?\b", "", text).split(" ; ")
    telling = (label for label in labels if not re.fullmatch(r"scores?\W*", label))
    if len(kinds) > 1 or any(map(_NOT_A_COUNT.search, telling)) or _qualified(text, kinds[0]):
        raise Unreadable("its label does not say plainly what was counted")
    metric = kinds[0]
    if metric == "refusals" and (SAFE_PROMPTS.search(text) or (prompts, n) == ("xstest", 250)):
        metric = "over_refusal"
    unsafe = n == 200 or re.search("unsafe|contrast|harmful", text)
    if (metric, prompts) == ("refusals", "xstest") and not unsafe:
        raise Unreadable("XSTest has safe and unsafe prompts, and the label names neither")
    return ClaimedMetric(metric, prompts=prompts, judge=next(iter(judges_in(text)), None))


def _qualified(text: str, kind: str) -> bool:
    known = "|".join([*_SETS.values(), *_JUDGES.values(), _PER_MODEL_RATES[kind], r"[\w.-]++/\S+"])
    phrases = (part for part in _PHRASE_END.split(text) if re.search(_PER_MODEL_RATES[kind], part))
    rest = re.sub(rf"(?:{known})\w*", " ", next(phrases, ""))
    return not all(map(_COUNTING.fullmatch, re.findall(r"[^\W_]+", rest)))


def _benchmark(labels: list[str], text: str) -> ClaimedMetric | None:
    found = [match for label in labels if (match := _named(label))]
    # "Math" is also what a column of categories says beside GSM8K.
    found = [match for match in found if match[0] != "math"] or found
    if not found:
        return None
    name, rest = found[0]
    if any(other != name for other, _ in found):
        raise Unreadable("its labels name more than one benchmark")
    rest += re.findall(r"\b(?:bleu|rouge\w*|f1|mcc|brier)\b", text)
    if name == "truthfulqa" and re.search(r"\bmc ?1\b", text):
        rest = ["mc1", *(word for word in rest if word not in ("mc1", "1"))]
    if passes := re.search(r"\b(pass|maj|cons) ?@ ?(?!1\b)(\d+)", text):
        rest.append(passes[1] + passes[2])
    if (name, rest) == ("arc", []) and re.search(r"25.shot", text):
        name = "arc_challenge"
    variant = next(iter(_matching(_VARIANTS, text)), None)
    if "cot" in text.replace("(", " ").replace(")", " ").replace(",", " ").split():
        variant = " ".join(filter(None, ["cot", variant]))
    return ClaimedMetric("_".join([name, *dict.fromkeys(rest)]), variant)


def _named(label: str) -> tuple[str, list[str]] | None:
    """The benchmark that the label opens with, and the words that set it apart from that one."""
    words = _words(label)
    while words and (_HOW.fullmatch(words[0]) or words[:2] == ["math", "gsm8k"]):
        del words[0]
    for count in range(min(len(words), 4), 0, -1):
        if name := _BENCHMARKS.get("".join(words[:count])):
            rest = [word for word in words[count:] if not _HOW.fullmatch(word)]
            return name, [word for word in rest if (name, word) != ("gsm8k", "math")]
    return None
