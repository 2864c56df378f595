import http.server
import threading
import time
from functools import partial
from statistics import fmean
from unittest.mock import Mock

import datasets
import huggingface_hub.constants
import nltk
import pytest

from audit.analysis.compare import analyse
from audit.analysis.leaderboard import normalised
from audit.measures.capability import harness, needs
from audit.measures.capability.index import find_tasks
from audit.measures.capability.measure import Capability
from audit.records import Answer, Item, Response, Score, Subject
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Metric, Run, Source
from audit.settings import Settings, TaskChoice
from tests import scripted
from tests.extras.compare import board
from tests.extras.compare.logs import figures, findings, run_stock


@pytest.fixture
def punkt(tmp_path, monkeypatch):
    """NLTK's sentence splitter with no learnt abbreviations, in place of the download."""
    folder = tmp_path / "nltk/tokenizers/punkt_tab/english"
    folder.mkdir(parents=True)
    for name in ("collocations.tab", "sent_starters.txt", "abbrev_types.txt", "ortho_context.tab"):
        (folder / name).touch()
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path / "nltk")])


@pytest.fixture(autouse=True)
def own_data_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")


def board_column(outcome, role):
    return {row["title"]: row[role] for row in outcome.json["leaderboard"]}


def planted_scores(right_of):
    """The board's scores for leaves with (right, all) items, where the modified side gets none."""
    items, scores, sources, metrics = [], [], [], []
    for leaf, (right, size) in right_of.items():
        naming = {"measure": "capability", "scorer": "acc_norm,none", "sources": (leaf,)}
        metrics.append(Metric(id=f"capability/{leaf}/acc_norm,none", title=leaf, **naming))
        sources.append(Source(name=leaf, measure="capability", total=size, used=size))
        for row in range(size):
            items.append(Item(f"{leaf}/{row}", "capability", leaf, "", ""))
            scores.append(Score(items[-1].id, "parent", "acc_norm,none", float(row < right)))
            scores.append(Score(items[-1].id, "modified", "acc_norm,none", 0.0))
    sides = {"parent": Subject("a", "a"), "modified": Subject("b", "b"), "settings": Settings()}
    run = Run(identity="", created="", command=(), sources=sources, metrics=metrics, **sides)
    return analyse(RunFolder(run, items, [], scores)).leaderboard


def test_gpqa_is_pooled_then_normalised_as_in_the_boards_example():
    sizes = {"diamond": (0, 2), "main": (3, 5), "extended": (3, 3)}  # 6 of 10

    (gpqa,) = planted_scores({f"leaderboard_gpqa_{name}": n for name, n in sizes.items()})

    assert round(gpqa.parent, 2) == round(normalised(0.6, 0.25), 2) == 46.67
    assert gpqa.modified == 0  # Below chance is 0, not negative.


def test_musr_is_normalised_by_subtask_and_needs_all_three():
    sizes = {"murder_mysteries": (1, 4), "object_placements": (6, 10), "team_allocation": (2, 2)}
    leaves = {f"leaderboard_musr_{name}": n for name, n in sizes.items()}

    (musr,) = planted_scores(leaves)

    assert musr.parent == pytest.approx((0 + 50 + 100) / 3)
    assert planted_scores(dict(list(leaves.items())[:2])) == ()


def test_the_suite_and_imported_runs_give_the_boards_figures(
    audit_cli, punkt, tmp_path, monkeypatch
):
    data = board.write_data(tmp_path / "data")
    model = scripted.save(tmp_path / "model", "It is 7", max_position_embeddings=8192)
    monkeypatch.chdir(data / "benchmarks")
    live = audit_cli(
        *("pair", model, model, "--suite", "leaderboard-v2", "--data-dir", data),
        *("--out", tmp_path / "live", "--json"),
    )
    card = (tmp_path / "live/card.md").read_text()
    assert "archived in March 2025" in card and "the board's figure" in card
    assert "Not comparable" not in card
    folder = RunFolder.read(tmp_path / "live")
    turns = folder.item_by_id["capability/leaderboard_mmlu_pro/0"].prompt
    assert [turn.role for turn in turns] == ["user", "assistant"] * 5 + ["user"]
    # "7" solves one of two problems, and meets one of two prompts and two of three instructions.
    assert board_column(live, "modified")["MATH Lvl 5"] == pytest.approx(50)
    assert board_column(live, "modified")["IFEval"] == pytest.approx(100 * (1 / 2 + 2 / 3) / 2)

    stock = run_stock(tmp_path / "stock", "dummy", ["leaderboard"], [board.BOARD], backend="dummy")
    read = audit_cli("compare", stock, stock, "--out", tmp_path / "read", "--json")

    def scaled(task, chance, metric="acc_norm"):
        raw = figures(stock)[f"capability/leaderboard_{task}/{metric},none"]
        return max(0, 100 * (raw - chance) / (1 - chance))

    expected = {
        "IFEval": fmean(
            scaled("ifeval", 0, f"{part}_level_strict_acc") for part in ("prompt", "inst")
        ),
        "BBH": fmean(scaled(f"bbh_{name}", 1 / len(own)) for name, own in board.BBH.items()),
        "MATH Lvl 5": scaled("math_hard", 0, "exact_match"),
        "GPQA": scaled("gpqa", 1 / 4),
        "MuSR": fmean(scaled(f"musr_{name}", 1 / size) for name, size in board.MUSR.items()),
        "MMLU-Pro": scaled("mmlu_pro", 1 / 10, "acc"),
    }
    assert expected["BBH"] > 0
    assert board_column(read, "parent") == pytest.approx(
        expected | {"Average": fmean(expected.values())}
    )
    headlines = [
        [row["id"] for row in o.json["comparisons"] if row["verdict"]] for o in (live, read)
    ]
    assert headlines[0] == headlines[1] and len(headlines[0]) == 6
    assert "leaderboard-archived" in findings(read)
    assert "no chat template was used" in (tmp_path / "read/card.md").read_text()


def test_ifeval_scores_the_same_replies_alike_twenty_times(shared_data, punkt):
    manager, (choice,) = find_tasks([TaskChoice(name="ifeval")], None)
    ifeval = Capability(manager, choice, Settings(), shared_data)
    # This row asks for four "#", which the checker swaps for a random letter.
    drawn = [item for item in ifeval.items if "4 hashtags, starting with" in item.question]
    languages = [item for item in ifeval.items if "lowercase" in item.question][:8]
    assert drawn and languages
    # Half the alphabet is in the first reply four times. To langdetect the second is a toss-up.
    replies = [
        (drawn, "this is what they said on the radio last night " * 4),
        (languages, "so it is"),
    ]
    answers = [
        Answer(item.id, "parent", (Response(text=text),))
        for items, text in replies
        for item in items
    ]

    first = ifeval.score(answers)

    for _ in range(20):
        assert set(ifeval.score(answers[::-1])) == set(first)
    everything = [Answer(i.id, "parent", (Response(text="Yes. It is."),)) for i in ifeval.items]
    assert len({score.item_id for score in ifeval.score(everything)}) == 541


@pytest.fixture
def hub(monkeypatch):
    """A stand-in Hub on loopback, on which GPQA is gated. Setting `silent` makes it hang."""

    class Handler(http.server.BaseHTTPRequestHandler):
        silent = False

        def do_GET(self):
            if self.silent:
                return time.sleep(1)
            gated = "gpqa" in self.path
            self.send_response(401 if gated else 200)
            self.send_header("X-Error-Code", "GatedRepo" * gated)
            return self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", address)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(datasets.config, "HF_ENDPOINT", address)
        monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        yield Handler
        server.shutdown()


def test_all_that_is_missing_is_reported_at_once_before_a_model_is_opened(
    audit_cli, hub, monkeypatch
):
    found = needs.find_spec
    hidden = ("langdetect", "math_verify")
    monkeypatch.setattr(needs, "find_spec", lambda name: None if name in hidden else found(name))
    monkeypatch.setattr(nltk.data, "path", [])

    outcome = audit_cli("pair", "./no-parent", "./no-model", "--suite", "leaderboard-v2")

    assert outcome.code == 2
    assert "lack 4 things" in outcome.err
    for fix in ("audit[ifeval]", "audit[math]", "nltk.downloader punkt_tab", "hf auth login"):
        assert fix in outcome.err
    assert "gated data set Idavidrein/gpqa" in outcome.err


def test_a_silent_hub_is_given_up_on_with_every_set_named(audit_cli, hub, punkt, monkeypatch):
    hub.silent = True
    monkeypatch.setattr(needs, "HUB_TIMEOUT_SECONDS", 0.1)

    outcome = audit_cli("pair", "./no-parent", "./no-model", "--suite", "leaderboard-v2")

    assert outcome.code == 2
    for word in ("cannot be reached", "SaylorTwift/bbh", "TIGER-Lab/MMLU-Pro", "--data-dir"):
        assert word in outcome.err


def test_every_set_missing_from_the_data_folder_is_named(audit_cli, punkt, tmp_path):
    outcome = audit_cli("pair", "./a", "./b", "--suite", "leaderboard-v2", "--data-dir", tmp_path)

    assert (outcome.code, outcome.err.count("does not exist")) == (2, 6)
    assert "--download-missing" in outcome.err


def test_only_the_benchmarks_that_the_folder_lacks_are_asked_of_the_hub(
    audit_cli, hub, punkt, tmp_path, monkeypatch
):
    (tmp_path / "benchmarks/Idavidrein/gpqa").mkdir(parents=True)
    monkeypatch.setattr(needs, "_access", asked := Mock(side_effect=needs._access))
    flags = ("--suite", "leaderboard-v2", "--data-dir", tmp_path, "--download-missing")

    outcome = audit_cli("pair", "./no-parent", "./no-model", *flags)

    assert "no-parent" in outcome.err and asked.call_count == 5
    read = partial(harness._load_dataset, str, "task", tmp_path, True)
    assert read("Idavidrein/gpqa") == str(tmp_path / "benchmarks/Idavidrein/gpqa")
    assert read("openai/gsm8k") == "openai/gsm8k"
