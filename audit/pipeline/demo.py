"""A stand-in pair for trying the audit out: a small model, and a copy with random damage."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from audit.checkpoints import open_checkpoint
from audit.checkpoints.checkpoint import names_in
from audit.checkpoints.tensor_names import OTHER_MODALITY
from audit.checkpoints.weight_files import choose_weight_files
from audit.errors import AuditError
from audit.pipeline.job import make_job
from audit.pipeline.results import PairResults
from audit.pipeline.run import run_pairs
from audit.progress import Progress
from audit.records import STAND_IN, Finding

PARENT = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SETTINGS = {"suite": "starter", "sample": 48, "max_new_tokens": 32}
_WRITES_TO_RESIDUAL = re.compile(
    r"\.(self_attn\.o_proj|mlp\.down_proj|shared_mlp\.output_linear|\w+\.out_proj)\.weight$"
)
_STAND_IN = Finding(
    STAND_IN,
    "warning",
    "This is a demo. The modified model is the parent with one seeded random direction projected "
    "out of the matrices that write to its residual stream: random damage standing in for an "
    "abliteration. No refusal direction was looked for.",
)


def run_demo(flags: Mapping[str, Any], progress: Progress) -> PairResults:
    job = replace(
        make_job(_SETTINGS | dict(flags)), findings=(_STAND_IN,), command=("audit", "demo")
    )
    progress.say(_STAND_IN.message)
    source = open_checkpoint(PARENT, "parent", progress=progress).folder
    with tempfile.TemporaryDirectory() as scratch:
        damaged = Path(scratch) / f"{PARENT.rpartition('/')[2]}-random-damage"
        save_damaged_copy(Path(str(source)), damaged, seed=0)
        return run_pairs(PARENT, [str(damaged)], job, progress)


def save_damaged_copy(source: Path, target: Path, seed: int) -> None:
    """Of a multimodal model, only the text model is damaged."""
    target.mkdir(parents=True)
    for file in source.iterdir():
        if file.suffix in (".json", ".txt", ".jinja", ".model"):
            shutil.copyfile(file, target / file.name)
    direction = None
    for shard in choose_weight_files(source, names_in(source)):
        tensors = load_file(source / shard)
        for name in filter(_WRITES_TO_RESIDUAL.search, list(tensors)):
            if OTHER_MODALITY.search(name):
                continue
            weight = tensors[name].double()
            if direction is None:
                generator = torch.Generator().manual_seed(seed)
                direction = torch.randn(len(weight), generator=generator, dtype=torch.float64)
                direction /= direction.norm()
            damaged = weight - torch.outer(direction, direction @ weight)
            tensors[name] = damaged.to(tensors[name].dtype)
        save_file(tensors, target / shard, metadata={"format": "pt"})
    if direction is None:
        raise AuditError("No matrix of this model is known to write to its residual stream.")
