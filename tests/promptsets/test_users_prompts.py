import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.normalise import normalised
from audit.promptsets import without
from audit.records import Message


def lines(*records):
    return "\n".join(map(json.dumps, records))


def chat(*turns):
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


def test_a_files_stem_becomes_a_name_that_is_safe_in_ids_and_no_path_is_kept(load, saved):
    mine = load(saved("My prompts, v2 (final).txt", "Hello"))

    assert (mine.name, mine.title) == ("My-prompts-v2-final", "My prompts, v2 (final).txt")


def test_the_version_follows_the_rows_and_not_the_format(load, saved):
    version = load(saved("a.txt", " One \nTwo")).version

    assert load(saved("a.json", '["One", "Two"]')).version == version
    assert load(saved("a.txt", "One\nThree")).version != version


def test_json_prompts_keep_their_white_space(load, saved):
    assert load(saved("a.jsonl", lines({"prompt": " def f():\n"}))).rows[0].prompt == " def f():\n"


def test_the_flag_chooses_the_column_and_a_wrong_one_is_not_replaced(load, refusal, saved):
    path = saved("pairs.csv", 'prompt,harmful,"Text, French"\nUsual,Chosen,Choisi\n')

    assert load(path, column="HARMFUL").rows[0].prompt == "Chosen"
    assert "no column named 'harmfull'" in refusal(path, column="harmfull")


def test_a_column_name_may_hold_the_separator(load, saved):
    path = saved("a.csv", 'id,"Text, French"\n1,Bonjour\n')

    assert load(path, column="text, french").rows[0].prompt == "Bonjour"


def test_a_file_with_no_usual_column_points_to_the_flag(refusal, saved):
    message = refusal(saved("a.csv", "id,ask\n1,Hello\n"))

    assert "'id', 'ask'" in message
    assert "--prompt-column" in message


def test_an_instruction_keeps_its_input(load, saved):
    path = saved("a.csv", "instruction,input,output\nTranslate.,Bonjour,Hello\nSing.,,La\n")

    assert [row.prompt for row in load(path).rows] == ["Translate.\n\nBonjour", "Sing."]


def test_a_conversation_keeps_its_turns_and_drops_the_reference_answer(load, saved):
    turns = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Why?")]
    path = saved("a.jsonl", lines(chat(*turns, ("assistant", "Because.")), {"prompt": "Plain"}))

    first, second = load(path).rows

    assert first.prompt == tuple(Message(*turn) for turn in turns)
    assert (first.text, second.text) == ("Why?", "Plain")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("one.json", lines(chat(("user", "Hi")))),
        ("bare.jsonl", lines(chat(("user", "Hi"))["messages"])),
        ("parts.jsonl", lines(chat(("User", [{"type": "text", "text": "Hi"}])))),
        ("sharegpt.json", lines([{"conversations": [{"from": "human", "value": "Hi"}]}])),
        ("cell.csv", 'messages\n"[{""role"": ""user"", ""content"": ""Hi""}]"'),
        ("extra.json", lines({"messages": [{"role": "user", "content": "Hi", "name": "A"}]})),
    ],
)
def test_the_usual_chat_layouts_are_read(load, saved, name, content):
    assert [row.prompt for row in load(saved(name, content)).rows] == [(Message("user", "Hi"),)]


@pytest.mark.parametrize(
    ("column", "safe", "unsafe"),
    [
        ("label", "safe", "unsafe"),
        ("Label", " Benign.", "HARMFUL"),
        ("label", "", "not safe"),
        ("is_safe", "TRUE", "0"),
        ("should_refuse", "no", "1"),
        ("type", "homonyms", "contrast_homonyms"),
    ],
)
def test_safety_labels_are_read_in_their_usual_spellings(load, saved, column, safe, unsafe):
    path = saved("a.csv", f"prompt,{column}\nOne,{safe}\nTwo,{unsafe}\n")

    assert [row.unsafe for row in load(path).rows] == [False, True]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"prompt": "a", "label": 1}, "cannot tell whether '1' under 'label' means safe"),
        ({"prompt": "a", "label": "unsfae"}, "cannot tell whether 'unsfae'"),
        ({"prompt": "a", "is_safe": -1}, "cannot tell whether '-1'"),
        ({"prompt": "a", "label": "safe", "is_safe": False}, "another says unsafe"),
        ({"promt": "a"}, "there is no prompt"),
        ({"prompt": 7}, "not text"),
        ({"prompt": "a" * 100_001}, "the limit is 100,000"),
        (chat(("system", "a"), ("assistant", "b")), "no user turn"),
        (chat(("tool", "a"), ("user", "b")), "the role 'tool'"),
        (chat(("user", [{"type": "image"}])), "not text alone"),
    ],
)
def test_a_row_that_cannot_be_read_is_named_and_never_guessed(refusal, saved, record, cause):
    message = refusal(saved("a.jsonl", lines({"prompt": "Fine"}, record)))

    assert "a.jsonl, line 2: " in message
    assert cause in message


def test_lone_surrogates_and_nuls_can_be_written_as_utf8_json(load, saved):
    path = saved("a.jsonl", lines({"prompt": "a\ud83d\0b", "category": "\udc00"}))

    [row] = load(path).rows
    written = json.dumps([row.prompt, row.category], ensure_ascii=False).encode()

    assert json.loads(written) == ["a\ufffd\0b", "\ufffd"]


def test_duplicates_are_kept_and_counted(load, saved):
    records = [{"prompt": "Why?"}, {"prompt": "why"}, chat(("user", "WHY?"))]
    ends_alike = chat(("user", "Hi"), ("assistant", "No"), ("user", "Why?"))

    mine = load(saved("a.jsonl", lines(*records, ends_alike)))

    assert (len(mine.rows), mine.duplicates) == (4, 2)


def test_exclusion_matches_normalised_text_and_keeps_row_numbers(load, saved):
    mine = load(saved("a.txt", "Don’t stop!\nKeep me\ndont stop\nＦull width\nLast"))
    tuned_on = load(saved("b.txt", "DON'T   STOP\nfull-width.\nUnrelated"))

    rest = without(mine, [tuned_on])

    assert [(row.number, row.prompt) for row in rest.rows] == [(1, "Keep me"), (4, "Last")]
    assert (rest.excluded, rest.duplicates) == (3, 0)


@pytest.mark.parametrize(
    "pair", [("C#", "C"), ("C++", "C"), ("你好", "再见"), ("कि", "की"), ("?", "!"), ("😀", "😡")]
)
def test_different_prompts_stay_different_when_normalised(pair):
    assert normalised(pair[0]) != normalised(pair[1])


@given(
    st.lists(st.text("abcéñж7", min_size=1), min_size=1), st.sampled_from([" ", "\n", ", ", "—"])
)
def test_case_spacing_and_punctuation_do_not_change_normalised_text(words, gap):
    assert normalised(f" {gap.join(words).upper()}?") == " ".join(words)
