"""The leaderboards that cards quote."""

import re

from audit.extras.check_card.metrics import BOARD_V2

OPEN_LLM_V1 = "Open LLM Leaderboard v1"
OPEN_LLM_V2 = "Open LLM Leaderboard v2"
ARCHIVED = {OPEN_LLM_V1: "June 2024", OPEN_LLM_V2: "March 2025"}
ABOVE_CHANCE = ("bbh", "gpqa", "musr", "mmlu_pro")  # Version 2 rescales these.

_BOARD_V1 = ("arc", "arc_challenge", "hellaswag", "mmlu", "truthfulqa", "winogrande", "gsm8k")
_OPEN_LLM = re.compile(r"open[ _-]?llm[ _-]?leaderboard", re.I)
_YET_ANOTHER = re.compile(r"yet[ _]another[ _]llm[ _]leaderboard", re.I)
_OWN_BOARD = {"ugi": "UGI", "w10": "UGI", "natint": "UGI", "arena_elo": "LM Arena"}


def board_of(metric: str, context: str) -> str | None:
    """The board that `context`, the text around a figure, names for it."""
    if _OPEN_LLM.search(context):
        if metric in BOARD_V2:
            return OPEN_LLM_V2
        if metric in _BOARD_V1:
            return OPEN_LLM_V1
    if _YET_ANOTHER.search(context):
        return "Yet Another LLM Leaderboard"
    return _OWN_BOARD.get(metric.removesuffix("_score"))
