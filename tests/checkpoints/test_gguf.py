import json
import sys

import gguf
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.checkpoints import differences, inspect_pair, open_checkpoint
from audit.checkpoints.gguf_file import read_gguf
from audit.errors import AuditError
from tests import gguf_files, tiny
from tests.checkpoints.forms import JUST_KL, assert_same_logits, figures, findings, loaded, logits

LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
GEMMA = {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 8}
GEMMA3_ROPE = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
QWEN35 = {
    "num_hidden_layers": 4,
    "mtp_num_hidden_layers": 1,
    "vocab_size": 321,
    "head_dim": 32,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "rope_parameters": {"rope_theta": 1e4, "mrope_section": [2, 1, 1], "mrope_interleaved": True},
}
GRANITE = {
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.263,
    "attention_multiplier": 0.125,
    "logits_scaling": 4.0,
}
GRANITE_4 = GRANITE | {
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "shared_intermediate_size": 48,
    "mamba_n_heads": 4,
    "mamba_n_groups": 2,
    "mamba_d_state": 8,
    "mamba_chunk_size": 16,
    "layer_types": ["mamba", "attention"],
    "position_embedding_type": "nope",
}
GRANITE_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
FAMILIES = {
    "llama": {},
    "llama with scaled RoPE": {"rope_parameters": LLAMA3, "tie_word_embeddings": True},
    "llama with spare rows": {"vocab_size": 352, "attention_bias": True},
    "mistral": {"sliding_window": None},
    "qwen2": {"rope_parameters": YARN | {"rope_theta": 1e4}, "vocab_size": 321},
    "qwen3": {"head_dim": 16},
    "qwen3_moe": EXPERTS | {"norm_topk_prob": True},
    "gemma2": GEMMA,
    "gemma3_text": GEMMA | {"num_hidden_layers": 6, "rope_parameters": GEMMA3_ROPE},
    "phi3": {},
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
    "granite": GRANITE | {"tie_word_embeddings": True},
    "granitemoe": GRANITE | GRANITE_EXPERTS,
    "granitemoehybrid with attention alone": GRANITE_4
    | {"layer_types": ["attention"] * 2, "position_embedding_type": "rope"},
    "granitemoehybrid": GRANITE_4,
    "granitemoehybrid with experts": GRANITE_4 | GRANITE_EXPERTS,
    "qwen3_5_text": QWEN35,
    "qwen3_5_moe_text": QWEN35 | EXPERTS | {"shared_expert_intermediate_size": 32},
}


def model_of(name):
    model = tiny.model(name.split()[0], **FAMILIES[name])
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        if weight.ndim == 1:  # Norms and biases start as constants, which would hide a mix-up.
            weight.data += 0.1 * torch.randn(weight.shape, generator=generator)
    return model


@pytest.fixture(scope="session")
def converted(tmp_path_factory):
    """Each family's folder and file."""
    root, words = tmp_path_factory.mktemp("families"), tiny.tokenizer(adds_bos=True)
    jobs = {name: (tiny.save(root / name, model_of(name), words), "f32") for name in FAMILIES}
    for name in FAMILIES:
        if name.startswith("granitemoehybrid"):  # The converter knows only the published spelling.
            file, kinds = root / name / "config.json", FAMILIES[name]["layer_types"]
            file.write_text(json.dumps(json.loads(file.read_text()) | {"layer_types": kinds}))
    jobs["q8_0"] = (jobs["llama"][0], "q8_0")
    files = gguf_files.convert_all(jobs.values())
    return {name: (job[0], file) for (name, job), file in zip(jobs.items(), files, strict=True)}


@pytest.fixture
def rewritten(converted, tmp_path):
    """Opens the Llama file with some of its bytes changed."""

    def open_with(change):
        (tmp_path / "m.gguf").write_bytes(change(converted["llama"][1].read_bytes()))
        parent = open_checkpoint(str(converted["llama"][0]), "parent")
        return parent, open_checkpoint(str(tmp_path / "m.gguf"), "modified", parent=parent)

    return open_with


@pytest.mark.parametrize("name", FAMILIES)
def test_a_converted_model_is_the_same_model_with_no_finding(converted, name):
    folder, file = map(str, converted[name])
    for first, second in ((folder, file), (file, folder)):
        parent = open_checkpoint(first, "parent")
        modified = open_checkpoint(second, "modified", parent=parent)
        assert differences(parent, modified, as_shipped=False) == []
        assert parent.findings + modified.findings == ()
    assert_same_logits(parent, model_of(name))
    rounded = name.startswith(("gemma", "qwen3_5")) or "mamba" in FAMILIES[name].get(
        "layer_types", ()
    )
    expected = "cast" if rounded else "identical"
    assert inspect_pair(parent, modified).reading == expected
    text = "<|start|>What is 12, naïve  thing?<|end|>\n<|endoftext|>"
    if name != "qwen2":  # transformers gives that family its own tokenizer class.
        assert parent.tokenizer.encode(text) == modified.tokenizer.encode(text)


def test_an_audit_of_an_unquantised_file_finds_nothing(pair, converted):
    folder, file = converted["llama"]
    rows, divergences = figures(pair("--json", "--limit", 2, parent=file, modified=folder))
    assert rows
    assert all(before == after for before, after in rows.values())
    assert max(divergences.values()) < 1e-8


def test_quantisation_is_named_and_said_to_mix_with_the_edit(pair, converted, tmp_path):
    folder, file = converted["q8_0"]
    outcome = pair(*JUST_KL, "--out", "run", parent=folder, modified=file)
    assert 1e-6 < figures(outcome)[1]["kl/first-token"] < 0.02
    assert "Q8_0" in findings(outcome)["gguf-dequantised"]
    assert "mix quantisation with the edit" in (tmp_path / "run" / "card.md").read_text()


def test_a_quantised_file_is_not_quantised_again(pair, converted):
    folder, file = converted["q8_0"]
    outcome = pair(*JUST_KL, "--load-in", "4bit", parent=folder, modified=file)
    assert (outcome.code, "Q8_0" in outcome.err) == (2, True)


def test_quantised_values_are_those_of_transformers_own_loader(converted, audit_cli):
    from transformers import AutoModelForCausalLM

    folder, file = converted["q8_0"]
    theirs = AutoModelForCausalLM.from_pretrained(file.parent, gguf_file=file.name)
    checkpoint = open_checkpoint(str(file), "parent")
    assert_same_logits(checkpoint, theirs)
    assert logits(loaded(checkpoint, "bfloat16")).dtype == torch.bfloat16
    assert audit_cli("inspect", folder, file, "--json").json["reading"] == "cast"


def test_real_differences_in_a_file_still_show(rewritten):
    sides = rewritten(lambda content: content.replace(b"m.content", b"m.nothing"))
    assert [f.id for f in differences(*sides, as_shipped=False)] == ["chat-template-differs"]
    sides = rewritten(lambda content: content.replace(b"<pad>", b"<dap>"))
    with pytest.raises(AuditError, match="ids differ"):
        differences(*sides, as_shipped=False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda content: content[:-100], "cut short: it has"),
        (lambda content: content[:2000], "cut short"),
        (lambda content: b"", "cut short"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda content: b"<html>" + content, "not a GGUF file"),
        (lambda content: content[:8] + b"\xff" * 16 + content[24:], "damaged"),
        (lambda content: content.replace(b"llama", b"mamba"), "architecture mamba.*llama-server"),
        (lambda content: content.replace(b"blk.1.ffn_up", b"blk.1.ffn_xx"), "no place for"),
        (lambda content: content.replace(b"block_count", b"block_xxxxx"), "metadata"),
        (lambda content: content[:-64] + b"\xff" * 64, "non-finite"),
    ],
    ids=range(10),
)
def test_a_bad_file_stops_with_its_cause(rewritten, change, words):
    with pytest.raises(AuditError, match=words):
        rewritten(change)


def test_each_part_of_a_split_file_says_how_to_join_them(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama", split_max_tensors=1)
    for name in ("a", "b"):
        writer.add_tensor(name, torch.ones(4).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for part in (1, 2):
        with pytest.raises(AuditError, match="llama-gguf-split --merge"):
            open_checkpoint(str(tmp_path / f"m-0000{part}-of-00002.gguf"), "parent")


@settings(max_examples=20)
@given(st.floats(0, 1), st.integers(0, 255))
def test_a_damaged_header_opens_or_is_a_clear_error(converted, place, value):
    folder, file = converted["q8_0"]
    content = bytearray(file.read_bytes())
    header = min(entry.start for entry in read_gguf(file).entries.values())
    content[int(place * header)] = value
    (damaged := folder.parent / "damaged.gguf").write_bytes(content)
    try:
        assert open_checkpoint(str(damaged), "parent").subject.kind == "gguf"
    except AuditError as error:
        assert "damaged.gguf" in str(error)


def test_missing_gguf_package_is_a_clear_error(converted, monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf", None)
    with pytest.raises(AuditError, match=r"pip install .*\[gguf\]"):
        open_checkpoint(str(converted["llama"][1]), "parent")
