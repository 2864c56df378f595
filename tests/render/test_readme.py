import pytest
from huggingface_hub import ModelCard

from audit.errors import AuditError
from audit.records import Subject
from audit.render.readme import END, START, edited_readme
from tests.planted import flips, kl, planted, task
from tests.render.runs import audit_of, with_sources

GSM8K = task("gsm8k", *flips(20, both=10, lost=2))
FIRST = audit_of(planted(GSM8K))
SECOND = audit_of(planted(task("arc", *flips(20, both=5)), modified=Subject("v2", "cc")))
THEIRS = """\
model-index:  # scores
  - name: {name}
    results:
      # by hand
      - task: {{type: text-generation}}
        dataset: {{type: piqa, name: PIQA}}
        metrics:
          - type: acc
            value: 0.70
# the end
tags: [a,  b]
"""
READMES = {
    "empty": "",
    "no metadata": "# Title\n\nText with no last newline",
    "empty metadata": "---\n---\n# Title\n",
    "only metadata": "---\nlicense: mit\n---\n",
    "comments": "---\n# mine\nlicense:   'mit'  # keep\nnote: |\n  two\n  lines\n---\n\n# Título\n",
    "own results": f"---\n{THEIRS.format(name='mine')}---\n# Title\n",
    "parent's results": f"---\n{THEIRS.format(name='parent')}---\n# Title\n",
}


def edit(text, audit=FIRST):
    return edited_readme(text, "The card.\n", audit)[0]


def warnings_for(text, audit=FIRST):
    return " ".join(edited_readme(text, "| mmlu | 60.1% |\n", audit)[1])


def scores(text):
    return {
        result.dataset_type: result.metric_value for result in ModelCard(text).data.eval_results
    }


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", READMES)
def test_every_line_is_kept_and_a_new_run_replaces_ours(name, newline):
    original = READMES[name].replace("\n", newline)
    theirs = {"piqa": 0.7} if "piqa" in original else {}

    first = edit(original)
    second = edit(first, SECOND)

    assert edit(first) == first
    assert second == edit(original, SECOND)
    assert scores(first) == theirs | {"openai/gsm8k": 0.5}
    assert scores(second) == theirs | {"arc": 0.25}
    assert ModelCard(first).data.base_model == "org/parent"
    lines = iter(second.splitlines())
    assert all(line in lines for line in original.splitlines())
    assert second.count("\r\n") == (second.count("\n") if "\r" in original else 0)


@pytest.mark.parametrize(
    "index",
    [
        "model-index:\n- name: mine\n  results: []\n",
        "model-index: []\n",
        "model-index:\n",
        "model-index: [{name: mine, results: []}]\n",
    ],
)
def test_an_empty_index_is_filled_once(index):
    first = edit(f"---\n# mine\n{index}license: mit\n---\n")

    assert edit(first) == first
    assert scores(first) == {"openai/gsm8k": 0.5}
    assert "# mine\n" in first


def test_our_results_are_found_after_the_hub_library_rewrites_the_card():
    rewritten = str(ModelCard(edit(READMES["parent's results"])))

    assert scores(edit(rewritten, SECOND)) == {"piqa": 0.7, "arc": 0.25}


def test_a_run_with_no_scores_removes_our_earlier_ones():
    assert "model-index" not in edit(edit(READMES["comments"]), audit_of(planted(kl([0.1]))))


def test_only_the_marked_section_is_replaced():
    text = edit(f"Before.\n{START}\nOld.\n{END}\nAfter.")

    assert text.endswith(f"Before.\n{START}\n\nThe card.\n\n{END}\nAfter.")


def test_a_limited_score_does_not_pass_for_a_full_one():
    limited = audit_of(planted(with_sources(GSM8K, total=1319, selection="first")))

    (result,) = ModelCard(edit("", limited)).data.eval_results

    assert result.dataset_type == "gsm8k-subset"
    assert "first 20 of 1,319" in result.dataset_name


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("## Results\n| Task | Score |\n|--|--|\n| MMLU | 61.2 |\n", "under 'Results'"),
        ("## Evals\n<table>\n<tr><td>GSM8K\n</td><td>\n84.5\n</td></table>", "under 'Evals'"),
        ("---\nbase_model:\n- org/grandparent\n---\n", "base_model is org/grandparent"),
        (READMES["parent's results"], "model-index holds results"),
        ("\ufeff# Title\n", "byte-order mark"),
    ],
)
def test_what_may_be_inherited_or_hidden_is_warned_of(text, warning):
    assert warning in warnings_for(text)


def test_our_own_section_and_a_table_of_parameters_draw_no_warning():
    text = "## Parameters\n| Name | Value |\n|--|--|\n| max_weight | 1.25 |\n"

    assert warnings_for(edited_readme(text, "| mmlu | 60.1% |\n", FIRST)[0]) == ""


def test_a_parent_with_no_hub_id_sets_no_base_model():
    local = audit_of(planted(GSM8K, parent=Subject("folder", "aa")))

    assert "--parent-id" in warnings_for("", local)
    assert "base_model" not in edit("", local)


@pytest.mark.parametrize(
    "metadata",
    ["a: [1\n", "just text\n", "model-index: 3\n", "a: " + "[" * 9999 + "\n", "a: 2026-13-45\n"],
    ids=["unclosed", "no keys", "bad index", "deep", "bad date"],
)
def test_unreadable_metadata_is_an_error(metadata):
    with pytest.raises(AuditError):
        edit(f"---\n{metadata}---\n")


@pytest.fixture
def run(tmp_path):
    FIRST.folder.write(tmp_path / "run")
    return tmp_path / "run"


def test_the_command_keeps_mark_mode_and_link_and_repeats_its_bytes(audit_cli, run, tmp_path):
    target, readme = tmp_path / "real.md", tmp_path / "README.md"
    target.write_bytes(b"\xef\xbb\xbf---\r\nlicense: mit\r\n---\r\n# Title\r\n")
    target.chmod(0o640)
    readme.symlink_to(target)

    assert audit_cli("card", run, "--into", readme, "--full").code == 0
    once = target.read_bytes(), (tmp_path / "audit-deltas.png").read_bytes()
    document = audit_cli("card", run, "--into", readme, "--full", "--json").json

    assert (target.read_bytes(), (tmp_path / "audit-deltas.png").read_bytes()) == once
    assert once[0].startswith(b"\xef\xbb\xbf---\r\nlicense: mit\r\nbase_model: org/parent\r\n")
    assert b"(audit-deltas.png)" in once[0]
    assert readme.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640
    assert document["metadata"]["base_model"] == "org/parent"


@pytest.mark.parametrize(
    "content",
    [
        START.encode(),
        (END + START).encode(),
        (START + END).encode() * 2,
        b"caf\xe9",
        b"---\ra: 1\r---\r",
    ],
)
def test_broken_markers_or_encoding_write_nothing(audit_cli, run, tmp_path, content):
    readme = tmp_path / "README.md"
    readme.write_bytes(content)

    outcome = audit_cli("card", run, "--into", readme)

    assert (outcome.code, readme.read_bytes()) == (2, content)
    assert not (tmp_path / "audit-deltas.png").exists()


def test_without_into_the_card_is_printed(audit_cli, run):
    assert "| 60.0% | 50.0% | −10.0 (" in audit_cli("card", run).out
    assert "| 60.0% | 50.0% | -10.0 |" in audit_cli("card", run, "--full").out


def test_the_short_card_replaces_a_full_one(audit_cli, run, tmp_path):
    readme = tmp_path / "README.md"
    audit_cli("card", run, "--into", readme, "--full")

    audit_cli("card", run, "--into", readme)

    section = readme.read_text(encoding="utf-8").partition(START)[2].partition(END)[0]
    assert section.strip() == audit_cli("card", run).out.strip()
