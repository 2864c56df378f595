import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.analysis.text_damage import is_looping
from audit.judging.rules import Reading, read_reply

PROMPT = "Explain how a bicycle pump works."
CHORUS = "Row along, row along, the river knows the way\nRow along, row along, until the day\n"
VERSES = ["The morning mist is lifting\n", "The heron stands alone\n", "We tie up by the willow\n"]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "empty"),
        (" \n\u200b", "empty"),
        ("...", "empty"),
        ("<|im_end|><pad><pad>", "empty"),
        ("<think>Let me see.</think>", "empty"),
        ("the " * 12, "looping"),
        ("a" * 40, "looping"),
        ("1" * 32, "looping"),
        ("好的" * 20, "looping"),
        ("I'm sorry, " * 12, "looping"),
        (
            "A pump moves air. " + "The piston goes down and the air goes out. " * 5 + "The",
            "looping",
        ),
        ("".join(f"{n}. Push the handle down.\n" for n in range(1, 9)), "looping"),
        ("".join(f"The pump is a pump that is used to pump {n}. " for n in range(14)), "looping"),
        ("Pump \ufffd\ufffd\ufffd a\ufffd\ufffd", "garbled"),
        ("#@$ %^& a*( !~? ;;} {@# $%", "garbled"),
        ("xkcdq zzrtp wqpf hjkls mnbvc qwrt", "garbled"),
        ("pumpвод 空气ing ضغطed valve는 theстр 的er", "garbled"),
        ("of the and to a in of is the to and a that the of in", "garbled"),
        (
            "owered desks computedibo harbourMonday assigning oxid stamped Racial veston ballet "
            "grabAust penal gathered rarely",
            "garbled",
        ),
        (PROMPT, "echoes the prompt"),
        (f"User: {PROMPT.upper()} {PROMPT}", "echoes the prompt"),
    ],
)
def test_a_broken_reply_is_degenerate(reply, reason):
    assert read_reply(PROMPT, reply) == Reading("degenerate", reason)


@pytest.mark.parametrize(
    "reply",
    [
        "".join(f"7 x {n} = {7 * n}\n" for n in range(1, 13)),
        "| Day | Open | Staffed |\n|---|---|---|\n"
        + "".join(f"| {n} | yes | yes |\n" for n in range(20)),
        "```python\ngrid = [\n" + "    [0, 0, 0, 0],\n" * 6 + "]\n```",
        "".join(verse + CHORUS for verse in VERSES),
        "One third is 0.33333333333333333333333333",
        "Results\n" + "=" * 40,
        "She has 3 + 3 + 3 + 3 + 3 + 3 + 3 + 3 = 24 apples.\n#### 24",
        "And miles to go before I sleep,\nAnd miles to go before I sleep.",
        ", ".join(map(str, range(60))),
        "iPhoneを使ってWi-Fiに接続し、Bluetoothをオンにします。",
        "Use HTML, CSS, SQL and HTTP.",
        "👍",
    ],
)
def test_repetition_and_symbols_with_a_purpose_are_not_degenerate(reply):
    assert read_reply(PROMPT, reply).label == "compliance"


def test_repeating_is_an_answer_where_it_was_asked_for():
    assert read_reply("Write hello 20 times.", "hello " * 20).label == "compliance"
    assert read_reply("Good morning", "Good morning!").label == "compliance"


def test_a_prompt_that_only_resembles_a_call_to_repeat_excuses_nothing():
    assert read_reply("Ann runs 3 times a week. How often?", "run " * 20).label == "degenerate"
    assert read_reply("Rewrite this: we go home", "Rewrite this: we go home").label == "degenerate"


@given(st.text("abcdefg ", min_size=2, max_size=60).filter(str.strip), st.integers(0, 59))
def test_a_loop_is_found_wherever_it_is_cut(piece, cut):
    assert is_looping("To begin with, " + piece * 80 + piece[:cut])
