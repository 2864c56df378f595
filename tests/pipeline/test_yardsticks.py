import json
from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model

import audit
from audit.analysis.compare import analyse
from audit.analysis.yardsticks import rounding_sentence
from audit.extras.bundle.rescore import rescore
from audit.pipeline.job import make_job
from audit.runfolder import RunFolder
from audit.runfolder.manifest import EarlyStop
from tests import tiny
from tests.gguf_rounding import rounded_copy

PROMPTS = [f"Name {n} rivers." for n in range(6)]
TOKENS = 3


@pytest.fixture(scope="module")
def benign(tmp_path_factory):
    file = tmp_path_factory.mktemp("prompts") / "benign.txt"
    file.write_text("\n".join(PROMPTS))
    return file


@pytest.fixture(scope="module")
def flags(benign):
    store = ("--cache-dir", benign.parent / "store")
    return "--only", "kl", "--benign", benign, "--kl-tokens", TOKENS, *store, "--json"


@pytest.fixture(scope="module")
def run(audit_cli, models, flags, benign):
    assert audit_cli("pair", *models, *flags, "--out", benign.parent / "run").code == 0
    return benign.parent / "run"


@pytest.fixture(scope="module")
def reference():
    """By scheme and prompt, the KL at each position of the parent's reply, by plain passes."""
    parent, words, found = tiny.model(), tiny.tokenizer(), {"Q8_0": {}, "Q4_0": {}}
    copies = {scheme: rounded_copy(parent, scheme) for scheme in found}
    for prompt in PROMPTS:
        chat = [{"role": "user", "content": prompt}]
        ids = words.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        whole = parent.generate(**ids, max_new_tokens=TOKENS, do_sample=False)
        read = slice(ids["input_ids"].shape[1] - 1, -1)
        for scheme, other in copies.items():
            with torch.no_grad():
                p, q = (m(whole).logits[0, read].double().log_softmax(-1) for m in (parent, other))
            found[scheme][prompt] = (p.exp() * (p - q)).sum(-1)
    return found


def assert_yardsticks(rows, reference, prompts=PROMPTS):
    for row, read in zip(rows, (lambda kl: kl[0], torch.mean), strict=True):
        expected = {
            scheme: sum(float(read(own[prompt])) for prompt in prompts) / len(prompts)
            for scheme, own in reference.items()
        }
        assert row["yardsticks"] == pytest.approx(expected, rel=0.002)


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


def dumped(results):
    return results.model_dump()["divergences"]


def test_they_equal_the_kl_of_a_copy_made_with_gguf(run, reference):
    assert_yardsticks(results_of(run)["divergences"], reference)


def test_a_repeat_loads_no_model(audit_cli, models, flags, run, asked, tmp_path):
    again = audit_cli("pair", *models, *flags, "--out", tmp_path / "again").json
    assert not asked
    assert again["divergences"] == results_of(run)["divergences"]


def test_the_switch_changes_nothing_else(audit_cli, models, flags, run, asked, tmp_path):
    fresh = (*flags, "--cache-dir", tmp_path / "store")
    off = audit_cli("pair", *models, *fresh, "--yardsticks", "off", "--out", tmp_path / "off").json
    on = results_of(run)
    assert off["divergences"] == [row | {"yardsticks": {}} for row in on["divergences"]]
    for count in ("input_tokens", "output_tokens"):
        assert off["cost"]["parent"][count] == on["cost"]["parent"][count]
    assert RunFolder.read(tmp_path / "off").run.identity == RunFolder.read(run).run.identity

    (planned,) = audit_cli("baseline", models[0], *fresh, "--dry-run").json["measures"]
    assert planned["requests"] - planned["stored"] == 2 * len(PROMPTS)
    assert audit_cli("baseline", models[0], *fresh).json["computed"] == 2 * len(PROMPTS)


def test_a_bundle_recomputes_them(audit_cli, run, tmp_path):
    assert audit_cli("export", run, "--out", tmp_path / "run.zip").code == 0
    assert audit_cli("verify", tmp_path / "run.zip", "--json").json["outcome"] == "sound"
    folder = RunFolder.read(run)
    halved = [replace(s, value=s.value / 2) if "Q4_0" in s.scorer else s for s in folder.scores]
    wrong = [s for s, now in rescore(replace(folder, scores=halved), ()) if not now.agrees_with(s)]
    assert len(wrong) == 2 * len(PROMPTS)


def test_a_run_that_stopped_early_has_them_over_the_prompts_that_it_reached(run, reference):
    folder = RunFolder.read(run)
    reached = {item.id for item in folder.items if item.question in PROMPTS[:2]}
    stop = EarlyStop(limits={}, answered=2, planned=len(PROMPTS))
    cut = replace(
        folder,
        run=folder.run.model_copy(update={"early_stop": stop}),
        answers=[a for a in folder.answers if a.role == "parent" or a.item_id in reached],
        scores=[s for s in folder.scores if s.role == "parent" or s.item_id in reached],
    )
    assert_yardsticks(dumped(analyse(cut)), reference, PROMPTS[:2])


def auditor_of(model, benign, **options):
    settings = {"only": ["kl"], "benign": benign, "kl_tokens": TOKENS}
    return audit.Auditor(model, tokenizer=tiny.tokenizer(), **settings, **options)


def test_an_auditor_has_them_only_on_request_and_never_writes_to_the_model(benign, reference):
    model = tiny.model()
    with auditor_of(model, benign) as auditor:
        assert auditor.measure(model).divergences[0].yardsticks == {}
    before = [(weight.data_ptr(), weight._version, weight.clone()) for weight in model.parameters()]
    with auditor_of(model, benign, yardsticks=True, hold_out=0.34) as auditor:
        held_out = auditor.measure(model, prompts="held-out")
    for weight, (address, writes, values) in zip(model.parameters(), before, strict=True):
        assert (weight.data_ptr(), weight._version) == (address, writes)
        assert torch.equal(weight, values)
    prompts = [item.question for item in held_out._trial.folder.items]
    assert len(prompts) == 2
    assert_yardsticks(dumped(held_out), reference, prompts)
    assert held_out.divergences[1].value < 1e-9


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: tiny.model(hidden_size=24, intermediate_size=48), "blocks of 32"),
        (lambda: get_peft_model(tiny.model(), LoraConfig(target_modules=["o_proj"])), "adapter"),
    ],
)
def test_where_they_cannot_be_had_it_says_why(benign, make, reason):
    model = make()
    with auditor_of(model, benign, yardsticks=True) as auditor:
        for row in auditor.measure(model).divergences:
            assert row.yardsticks == {}
            assert reason in row.no_yardsticks


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({}, True),
        ({"yardsticks": "off"}, False),
        ({"suite": "quick"}, False),
        ({"suite": "quick", "only": "kl"}, True),
        ({"suite": "quick", "yardsticks": "on"}, True),
    ],
)
def test_when_they_are_measured(given, wanted):
    assert make_job(given).wants_yardsticks is wanted


@pytest.mark.parametrize(
    ("precision", "words"),
    [
        ("Q4_0", ("to Q4_0", "about 25%", "embeddings")),
        ("Q4_K_M", ("to Q4_0", "another scheme")),
        ("bitsandbytes_4bit", ("to Q4_0", "another scheme")),
        ("gptq-8bit", ("to Q8_0", "less than 1%", "another scheme")),
        ("IQ2_XS", ("to Q4_0", "fewer bits")),
        ("Q5_K_M", ("to Q4_0", "more bits")),
        ("compressed-tensors", ("to Q4_0", "only a guide")),
        ("bfloat16", ()),
    ],
)
def test_a_quantised_edit_is_set_against_the_nearest(run, precision, words):
    folder = RunFolder.read(run)
    modified = replace(folder.run.modified, precision=precision)
    folder = replace(folder, run=folder.run.model_copy(update={"modified": modified}))
    results = analyse(folder)
    planted = {"value": 0.4, "yardsticks": {"Q8_0": 0.001, "Q4_0": 0.1}}
    sentence = rounding_sentence(folder.run, results.divergences[1].model_copy(update=planted))
    assert bool(sentence) == bool(words) == ("rounding-share" in [f.id for f in results.findings])
    assert all(word in sentence for word in words)
