"""An adapter fits its parent whichever class each of them was saved from."""

import copy
import re

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from audit.checkpoints import inspect_pair, open_checkpoint
from audit.errors import AuditError
from audit.pipeline.demo import save_damaged_copy
from tests import tiny
from tests.checkpoints.forms import IDS, configure, loaded, train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXT = {
    "vocab_size": tiny.VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.2,
    "pad_token_id": 0,
}
QWEN = TEXT | {
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "rope_parameters": {"rope_theta": 1e4, "mrope_section": [2, 1, 1], "mrope_interleaved": True},
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
VISION |= {"num_attention_heads": 2, "image_size": 16, "patch_size": 4}
FAMILIES = {
    "qwen3_5": (QWEN, QWEN_VISION | {"out_hidden_size": 32}),
    "qwen3_5_moe": (QWEN | EXPERTS, QWEN_VISION | {"out_hidden_size": 32}),
    "gemma3": (TEXT, VISION),
    "mistral3": (TEXT | {"model_type": "mistral"}, VISION | {"model_type": "pixtral"}),
    "idefics3": (TEXT | {"model_type": "llama"}, VISION),
    "llava": (TEXT | {"model_type": "llama"}, VISION | {"model_type": "clip_vision_model"}),
}


def both_classes(family):
    """The wrapper, and a text model with its weights."""
    text, vision = copy.deepcopy(FAMILIES[family])
    config = AutoConfig.for_model(family, text_config=text, vision_config=vision)
    torch.manual_seed(0)
    wrapper = AutoModelForImageTextToText.from_config(config).eval()
    own = copy.deepcopy(config.text_config)
    own.tie_word_embeddings = wrapper.lm_head.weight is wrapper.get_input_embeddings().weight
    alone = AutoModelForCausalLM.from_config(own).eval()
    alone.model.load_state_dict(wrapper.get_decoder().state_dict())
    alone.lm_head.load_state_dict(wrapper.lm_head.state_dict())
    return {"wrapper": wrapper, "text": alone}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    found = {}

    def of(family):
        if family not in found:
            root, models = tmp_path_factory.mktemp(family), both_classes(family)
            folders = {kind: tiny.save(root / kind, model) for kind, model in models.items()}
            found[family] = (
                models,
                {k: open_checkpoint(str(f), "parent") for k, f in folders.items()},
            )
        return copy.deepcopy(found[family][0]), found[family][1]

    return of


@torch.no_grad()
def assert_fits(parents, folder, reference):
    """Returns the findings, which are the same on either parent."""
    expected = reference.eval()(input_ids=IDS[:1, :8]).logits
    for parent in parents.values():
        checkpoint = open_checkpoint(str(folder), "modified", parent=parent)
        found = loaded(checkpoint)(input_ids=IDS[:1, :8]).logits
        torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)
    return {finding.id: finding.severity for finding in checkpoint.findings}


def rename(folder, change):
    file = folder / "adapter_model.safetensors"
    save_file({change(name): value.clone() for name, value in load_file(file).items()}, file)


@pytest.mark.parametrize(
    ("family", "trained_on"),
    [
        ("qwen3_5", "text"),
        ("qwen3_5_moe", "wrapper"),
        ("mistral3", "text"),
        ("idefics3", "wrapper"),
    ],
)
def test_an_adapter_of_either_class_fits_a_parent_of_either(saved, tmp_path, family, trained_on):
    models, parents = saved(family)
    targets = ["q_proj", "down_proj", *["qkv"] * ("qwen" in family and trained_on == "wrapper")]
    adapted = train(
        tmp_path, parents[trained_on].folder, models[trained_on], target_modules=targets
    )
    found = assert_fits(parents, tmp_path, adapted.merge_and_unload())
    assert found == ({"adapter-tensors-unused": "note"} if trained_on == "wrapper" else {})


@pytest.mark.parametrize(
    ("family", "trained_on", "options"),
    [
        ("qwen3_5", "wrapper", {"target_modules": r".*language_model.*\.(o|out)_proj"}),
        ("qwen3_5", "wrapper", {"target_modules": "all-linear", "use_dora": True}),
        ("qwen3_5", "wrapper", {"modules_to_save": ["lm_head", "merger", "language_model.norm"]}),
        ("qwen3_5", "wrapper", {"trainable_token_indices": {"language_model.embed_tokens": [5]}}),
        (
            "qwen3_5_moe",
            "wrapper",
            {"target_parameters": ["experts.down_proj", "experts.gate_up_proj"]},
        ),
        ("gemma3", "text", {"target_modules": r"model\.layers\.1\..*_proj"}),
        ("gemma3", "text", {"target_modules": ["q_proj"], "layers_to_transform": [0]}),
        ("gemma3", "text", {"exclude_modules": r"model\.layers\.0\..*"}),
        ("gemma3", "text", {"alpha_pattern": {r"^model\.layers\.0\..*": 20, "o_proj": 1}}),
        ("gemma3", "wrapper", {"rank_pattern": {r"language_model\.layers\.1\..*": 4}}),
        ("llava", "text", {"target_modules": ["embed_tokens", "lm_head"], "embeddings": True}),
    ],
    ids=range(11),
)
def test_settings_pick_what_they_picked_in_training(saved, tmp_path, family, trained_on, options):
    models, parents = saved(family)
    adapted = train(tmp_path, parents[trained_on].folder, models[trained_on], **options)
    assert_fits(parents, tmp_path, adapted.merge_and_unload())


@pytest.mark.parametrize("root", [r"language_model\.model", r"model\.language_model"])
def test_the_names_of_older_versions_fit(saved, tmp_path, root):
    models, parents = saved("llava")
    adapted = train(
        tmp_path, parents["wrapper"].folder, models["wrapper"], target_modules=["q_proj", "lm_head"]
    )
    older = {
        ".model.language_model.": ".language_model.model.",
        ".model.vision_tower.": ".vision_tower.vision_model.",
        ".lm_head.": ".language_model.lm_head.",
    }
    rename(tmp_path, lambda name: re.sub("|".join(older), lambda old: older[old[0]], name))
    configure(tmp_path, target_modules=rf"({root}|vision_tower)\..*q_proj|.*lm_head")
    assert_fits(parents, tmp_path, adapted.merge_and_unload())


def test_an_adapter_for_images_alone_changes_nothing_and_says_so(saved, tmp_path):
    models, parents = saved("gemma3")
    adapted = train(tmp_path, parents["wrapper"].folder, models["wrapper"], target_modules=["fc1"])
    assert assert_fits(parents, tmp_path, adapted) == {"adapter-tensors-unused": "warning"}
    modified = open_checkpoint(str(tmp_path), "modified", parent=parents["text"])
    assert inspect_pair(parents["text"], modified).reading == "identical"


@pytest.mark.parametrize(
    ("old", "new"), [("layers.1.", "layers.7."), ("language_model.layers.1", "llm.layers.1")]
)
def test_no_tensor_of_the_text_model_is_dropped(saved, tmp_path, old, new):
    models, parents = saved("gemma3")
    train(tmp_path, parents["wrapper"].folder, models["wrapper"])
    rename(tmp_path, lambda name: name.replace(old, new))
    for parent in parents.values():
        with pytest.raises(AuditError, match=r"2 tensors.*no place for"):
            open_checkpoint(str(tmp_path), "modified", parent=parent)


def test_the_demos_damage_goes_to_the_text_model_in_every_shard(saved, tmp_path):
    source = tiny.save(tmp_path / "a", saved("idefics3")[0]["wrapper"], max_shard_size="40KB")
    save_damaged_copy(source, tmp_path / "b", seed=0)
    found = inspect_pair(*(open_checkpoint(str(tmp_path / name), "parent") for name in "ab"))
    changed = {(c.layer, c.component, c.rank) for c in found.changes if c.relative_change}
    assert changed == {(n, c, 1) for n in (0, 1) for c in ("self_attn.o_proj", "mlp.down_proj")}
