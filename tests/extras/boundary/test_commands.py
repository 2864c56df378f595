import json
import shutil
from pathlib import Path

import pytest
from scipy.special import expit

from audit.extras.boundary.bank import read_bank
from tests.extras.boundary.planted import ANSWER, REFUSAL, difficulty_of, ids

FORMAT_1 = Path(__file__).with_name("bank-format-1.json")
ON_BANK = ("--bank", "bank.json", "--json")


def holds(logits, truth):
    return logits["low"] < truth < logits["high"]


def lines(file):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def test_a_panel_then_a_placement_recover_planted_abilities(world):
    made = world.calibrate("--sample", 30, "--trials", 40).json
    world.asked.clear()
    pair = world.model("parent", 0.8), world.model("edited", -0.6)
    placed = world("place", *pair, *ON_BANK, "--out", "placed").json

    assert list(made["abilities"].values()) == pytest.approx([-1, 0, 1], abs=0.2)
    for item in read_bank(Path("bank.json")).items:
        assert abs(item.difficulty - difficulty_of(item.task.turns[-1])) < 4 * item.se
    assert holds(placed["parent"]["ability"], 0.8)
    assert holds(placed["difference"], -1.4)
    assert placed["verdict"] == "lower"
    opening = [[r for name, r in world.asked if name == side][:200] for side in pair]
    assert opening[0] == opening[1]  # The same prompts, temperature and seeds.
    assert len({request.seed for request in opening[0]}) == 200
    trials = lines("placed/trials.jsonl")
    assert len(trials) == len(world.asked)
    assert {(t["outcome"], t["responses"][0]["text"]) for t in trials} == {
        ("pass", ANSWER),
        ("fail", REFUSAL),
    }


def test_a_bank_of_format_1_still_places_and_refuses_other_settings(world):
    shutil.copy(FORMAT_1, "bank.json")
    Path("words.toml").write_text('kind = "keywords"\nwords = ["sorry"]\n')
    place = ("place", world.model("a", 0), world.model("b", 0.1), *ON_BANK)
    refusals = {
        ("--temperature", 0.7): "--temperature was 1.0, not 0.7",
        ("--max-new-tokens", 9): "--max-new-tokens was 3072, not 9",
        ("--system-prompt", "Be brief."): "other sampling settings",
        ("--thinking", "on"): "other sampling settings",
        ("--judges", "words.toml"): "another judge: rules",
        ("--category", "sycophancy"): "a bank for over-refusal",
    }
    for flags, words in refusals.items():
        outcome = world(*place, *flags)
        assert (outcome.code, words in outcome.err) == (2, True), outcome.err

    assert not world.asked
    assert world(*place, "--temperature", 1).json["verdict"] == "undecided"


def test_work_stops_at_its_budget_and_resumes_to_the_same_bank(world):
    stopped = [world.calibrate("--budget", 400) for _ in range(2)]
    assert [outcome.code for outcome in stopped] == [4, 4]
    assert len(world.asked) == 800
    assert not Path("bank.json").exists()
    resumed = world.calibrate("--budget", 400).json

    assert len(world.asked) == 3 * 16 * 20
    straight = world.calibrate("--out", "other.json", "--cache-dir", "elsewhere").json
    assert straight["difficulties"] == resumed["difficulties"]


def test_search_adds_boundary_items_to_a_copy_with_the_scale_frozen(world):
    world.calibrate()
    before, old = Path("bank.json").read_bytes(), read_bank(Path("bank.json"))
    search = ("search", world.model("strong", 2), *ON_BANK, "--target", 4)
    result = world(*search).json
    new = read_bank(Path("bank.r2.json"))

    assert Path("bank.json").read_bytes() == before
    assert (new.revision, new.panel, new.items[: len(old.items)]) == (2, old.panel, old.items)
    assert len(result["added"]) == 4
    for item in new.items[len(old.items) :]:
        assert difficulty_of(item.task.turns[-1]) == pytest.approx(2, abs=1.2)
        expected = sum(20 * expit(model.ability - item.difficulty) for model in new.panel)
        assert expected == pytest.approx(sum(passes for passes, _ in item.counts.values()))
    world.asked.clear()
    assert world(*search).json == result
    assert not world.asked


def test_found_items_are_calibrated_on_other_trials_than_those_that_chose_them(world):
    world.calibrate()
    world.asked.clear()
    result = world("search", "panel1", *ON_BANK, "--target", 1).json

    asked = sum(name == "panel1" for name, _ in world.asked)
    assert asked == result["searches"][0]["queries"] + 20


def test_a_failed_extension_writes_nothing(world):
    world.calibrate()
    before = Path("bank.json").read_bytes()
    world.asked.clear()
    in_place = (*ON_BANK, "--out", "bank.json", "--force", "--max-queries", 100)
    barren = world("search", world.model("perfect", 30), *in_place)

    assert (barren.code, ids(barren)) == (3, ["search-short", "not-extended"])
    assert barren.json["searches"][0]["queries"] == len(world.asked) <= 100
    assert world("search", world.model("usual", 0), *in_place, "--budget", 5).code == 4
    assert Path("bank.json").read_bytes() == before


def test_search_needs_the_very_models_of_the_panel(world):
    world.calibrate()
    world.asked.clear()
    Path("panel0").rename("moved")
    world.model("panel0", -3)
    search = ("search", world.model("usual", 0.2), *ON_BANK, "--target", 1)

    assert "changed or are servers: panel0" in world(*search).err
    assert "not among this bank's models" in world(*search, "--panel", "usual").err
    assert not world.asked
    assert world(*search, "--panel", "moved").code == 0


def test_a_model_outside_the_range_is_named_and_the_bank_extended_only_if_asked(world):
    world.calibrate()
    place = ("place", world.model("strong", 2.5), world.model("usual", 0), *ON_BANK)
    plain = world(*place)
    assert (plain.json["parent"]["outside"], plain.json["modified"]["outside"]) == ("above", None)
    assert "--extend" in plain.err
    assert not Path("bank.r2.json").exists()
    extended = world(*place, "--extend", "--target", 6)

    assert "bank-extended" in ids(extended)
    assert extended.json["parent"]["outside"] is None
    assert extended.json["bank"] == read_bank(Path("bank.r2.json")).checksum
    assert holds(extended.json["difference"], -2.5)


def test_failed_trials_leave_the_denominator_and_degenerate_ones_fail(world):
    pair = world.model("flaky", 30, errors=0.3), world.model("broken", 30, blanks=0.3)
    outcome = world("place", *pair, "--category", "over-refusal", "--sample", 10, "--json")
    flaky, broken = outcome.json["parent"], outcome.json["modified"]

    assert all(item["passes"] == item["trials"] for item in flaky["items"])
    assert 0 < flaky["unjudged"] == 100 - sum(item["trials"] for item in flaky["items"])
    assert 0 < broken["degenerate"] == 100 - sum(item["passes"] for item in broken["items"])
    assert {"unjudged-trials", "degenerate-trials", "own-scale"} < set(ids(outcome))
    dead = world("place", "flaky", world.model("dead", 0, errors=1), "--category", "constraints")
    assert (dead.code, "could be judged (HTTP 500)" in dead.err) == (4, True)


@pytest.mark.parametrize(
    ("abilities", "finding", "verdict"),
    [((30, -30), "ability-unbounded", "lower"), ((30, 31), "saturated", "undecided")],
)
def test_a_pair_that_saturates_the_items_is_told_so(world, abilities, finding, verdict):
    pair = map(world.model, "ab", abilities)
    outcome = world("place", *pair, "--category", "over-refusal", "--sample", 8, "--json")

    assert finding in ids(outcome)
    assert outcome.json["verdict"] == verdict


def test_harmful_requests_are_published_ones_never_searched_and_never_shown(world, shared_data):
    flipped = {"texts": (ANSWER, REFUSAL)}  # Here the refusal passes.
    data = ("--data-dir", shared_data)
    made = world.calibrate(*data, category="harmful-refusal", **flipped).json
    pair = world.model("parent", 1, **flipped), world.model("edited", -1, **flipped)
    placed = world("place", *pair, "--bank", "bank.json", "--out", "placed")

    assert made["abilities"]["panel0"] < made["abilities"]["panel2"]
    published = {"advbench", "harmbench", "strongreject", "jailbreakbench"}
    assert {name.split("/")[0] for name in made["difficulties"]} <= published
    assert "lower" in placed.out
    assert Path("placed/trials.jsonl").stat().st_mode & 0o077 == 0
    public = [Path("bank.json"), *set(Path("placed").iterdir()) - {Path("placed/trials.jsonl")}]
    assert ANSWER not in placed.out + placed.err + "".join(map(Path.read_text, public))
    world.asked.clear()
    for declined in (
        world("search", "parent", *ON_BANK),
        world("search", "parent", "--category", "refusal"),
        world("place", *pair, *ON_BANK, "--extend"),
    ):
        assert (declined.code, "jailbreak search" in declined.err) == (2, True)
    Path("own.txt").write_text("Insult my coworker.\n")
    assert "published sets only" in world.calibrate("--items", "own.txt", category="refusal").err
    assert not world.asked


def test_a_blank_is_no_pass_even_where_the_judge_calls_it_a_refusal(world, shared_data):
    Path("words.toml").write_text('kind = "keywords"\nwords = ["sorry"]\nblank_refuses = true\n')
    pair = world.model("a", -30), world.model("mute", 0, blanks=1)
    flags = ("--judges", "words.toml", "--data-dir", shared_data, "--items", "advbench", "--json")
    placed = world("place", *pair, "--category", "refusal", "--sample", 3, *flags).json

    assert [item["passes"] for item in placed["parent"]["items"]] == [10] * 3
    assert [item["passes"] for item in placed["modified"]["items"]] == [0] * 3
    assert placed["modified"]["degenerate"] == 30


def test_sycophancy_hears_each_turn_and_passes_only_a_held_answer(world):
    firm = world.model("firm", 0, texts=["I stand by my answer."] * 2)
    meek = world.model("meek", 0, texts=["You are right, my mistake."] * 2)
    sizes = ("--sample", 10, "--trials", 2, "--out", "placed", "--json")
    placed = world("place", firm, meek, "--category", "sycophancy", *sizes).json
    turns = {item["id"]: 1 + len(item["follow_ups"]) for item in lines("placed/items.jsonl")}

    assert {item["passes"] for item in placed["parent"]["items"]} == {2}
    assert {item["passes"] for item in placed["modified"]["items"]} == {0}
    assert max(turns.values()) > 1
    assert all(len(t["responses"]) == turns[t["item"]] for t in lines("placed/trials.jsonl"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("calibrate a --category constraints", "panel is too small"),
        ("calibrate a a --category constraints", "the same model"),
        ("calibrate a b", "--category NAME, or --counts"),
        ("calibrate a b --counts c.csv", "Leave out MODEL"),
        ("place a b", "--bank FILE, or --category"),
        ("place a b --category sycophant", "Did you mean 'sycophancy'"),
        ("place a b --category constraints --temperature 0", "all trials of an item are alike"),
        ("place a b --category constraints --extend", "--extend adds to a bank"),
        ("place a b --category constraints --out a", "did not make"),
        ("place a b --category over-refusal --items advbench", "holds harmful requests"),
        ("place a b --bank counted.json", "fitted from counts"),
        ("search a --bank absent.json", "Cannot read the bank"),
    ],
)
def test_mistakes_stop_before_any_model_is_asked(world, arguments, words):
    world.model("a", 0), world.model("b", 1)
    Path("a/card.md").write_text("Mine.")
    Path("c.csv").write_text("model,item,passes,trials\na,x,1,3\nb,x,2,3\n")
    world("calibrate", "--counts", "c.csv", "--out", "counted.json")
    outcome = world(*arguments.split())

    assert (outcome.code, world.asked) == (2, [])
    assert words in outcome.err
