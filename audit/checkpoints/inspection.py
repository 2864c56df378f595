"""Which weights differ between two checkpoints, and what kind of edit that looks like."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from transformers.core_model_loading import dot_natural_key

from audit.checkpoints.change import Change, low_rank, measure
from audit.checkpoints.checkpoint import Checkpoint, blaming, vocabulary_rows
from audit.checkpoints.layout import Weight
from audit.checkpoints.tensor_names import OTHER_MODALITY, common_name
from audit.checkpoints.wording import plain_name, some
from audit.phrases import counted
from audit.progress import SILENT, Progress
from audit.runfolder.manifest import Inspection, WeightChange

_LAYER = re.compile(r"(?:^|\.)(?:layers?|h|blocks?)\.(\d+)\.(.+)")
_EXPERT = re.compile(r"(.*experts)\.(?:expert_)?(\d+)(\..+)")
_UNRELATED_COSINE = 0.25  # Weights trained apart are at about 0; fine-tunes stay near 1.
_EXPERT_SKETCH = 192  # Experts come by the thousand.
_UNCHANGED = Change(0.0, 0.0)


@dataclass(frozen=True, slots=True)
class _Cell:
    name: str
    expert: int | None
    change: Change
    is_matrix: bool


@dataclass(slots=True)
class _Survey:
    cells: list[_Cell] = field(default_factory=list)
    packed: int = 0  # Tensors that differ and could not be read.
    one_sided: int = 0
    resized: bool = False


def inspect_pair(
    parent: Checkpoint, modified: Checkpoint, progress: Progress = SILENT
) -> Inspection:
    ours, theirs = _weights(parent), _weights(modified)
    rows = (vocabulary_rows(parent.config), vocabulary_rows(modified.config))
    if mismatch := _mismatch(ours, theirs, rows):
        summary = f"Not made from this parent: {mismatch}."
        return Inspection(reading="not-this-parent", summary=summary)

    survey = _Survey()
    survey.one_sided = sum(
        not weight.is_buffer and not OTHER_MODALITY.search(name)
        for name, (weight, _) in (ours | theirs).items()
        if (name in ours) != (name in theirs)
    )
    shared = sorted(ours.keys() & theirs.keys(), key=dot_natural_key)
    tied = [{common_name(name) for name in side.layout.tied} for side in (parent, modified)]
    shared = [name for name in shared if name not in tied[0] or name not in tied[1]]
    with (
        blaming("parent or modified", modified.subject.name),
        progress.bar("Comparing weights", len(shared)) as advance,
    ):
        for name in shared:
            (before, digest), (after, other_digest) = ours[name], theirs[name]
            if digest == other_digest:
                survey.cells.append(_Cell(name, None, _UNCHANGED, len(before.shape) > 1))
            elif before.read and after.read:
                survey.resized |= before.shape != after.shape
                survey.cells += _compare(name, before.read(), after.read(), before.is_buffer)
            else:
                survey.packed += 1
            advance(1)
    if parent.from_gguf != modified.from_gguf:
        survey.cells = [_allowing_for_offset(cell) for cell in survey.cells]
    return _read(survey)


def _allowing_for_offset(cell: _Cell) -> _Cell:
    """GGUF stores some vectors plus one, or as powers, which rounds away their last bits."""
    if not cell.is_matrix and 0 < cell.change.relative < 1e-5:
        return replace(cell, change=replace(cell.change, rounded="cast"))
    return cell


def _weights(checkpoint: Checkpoint) -> dict[str, tuple[Weight, str]]:
    layout = checkpoint.layout
    keys = {key: key for key in layout.weights} | layout.tied
    return {
        common_name(name): (layout.weights[key], checkpoint.digests[key])
        for name, key in keys.items()
        if key in layout.weights
    }


def _mismatch(
    ours: dict[str, tuple[Weight, str]],
    theirs: dict[str, tuple[Weight, str]],
    vocabularies: tuple[int | None, int | None],
) -> str | None:
    for name in sorted(ours.keys() & theirs.keys(), key=dot_natural_key):
        before, after = ours[name][0].shape, theirs[name][0].shape
        resized = before[1:] == after[1:] and before[:1] + after[:1] == vocabularies
        if before != after and not resized:
            return f"{plain_name(name)} has shape {list(after)}, and the parent's {list(before)}"
    lone = [
        name
        for name, (weight, _) in (ours | theirs).items()
        if (name in ours) != (name in theirs)
        and len(weight.shape) > 1
        and weight.read is not None
        and not weight.is_buffer
        and not OTHER_MODALITY.search(name)
        and (_LAYER.search(name) or not ours.keys() & theirs.keys())
    ]
    if lone:
        return f"the architectures differ, and only one side has {plain_name(min(lone))}"
    return None


def _compare(
    name: str, before: torch.Tensor, after: torch.Tensor, is_buffer: bool
) -> Iterator[_Cell]:
    if before.shape != after.shape:
        rows = min(len(before), len(after))
        before, after = before[:rows], after[:rows]
    if is_buffer:
        before, after = (t.float().nan_to_num(posinf=0, neginf=0) for t in (before, after))
    if before.ndim == 3 and re.search("expert|moe", name):
        for expert, pair in enumerate(zip(before, after, strict=True)):
            yield _Cell(name, expert, measure(*pair, sketch_side=_EXPERT_SKETCH), True)
    else:
        yield _Cell(name, None, measure(before, after), before.ndim > 1)


def _place(cell: _Cell) -> tuple[int | None, str, int | None]:
    name = cell.name.removesuffix(".weight")
    layer = None if OTHER_MODALITY.search(name) else _LAYER.search(name)
    if not layer:
        return None, plain_name(name), cell.expert
    if expert := _EXPERT.fullmatch(layer[2]):
        return int(layer[1]), plain_name(expert[1] + expert[3]), int(expert[2])
    return int(layer[1]), plain_name(layer[2]), cell.expert


def _read(survey: _Survey) -> Inspection:
    quantised = [c.change.relative for c in survey.cells if c.change.rounded == "quantised"]
    noise = statistics.median(quantised) if quantised else 0.0
    changes, edits = [], []
    for cell in survey.cells:
        layer, component, expert = _place(cell)
        change = WeightChange(
            layer=layer,
            component=component,
            expert=expert,
            relative_change=cell.change.relative,
            rank=low_rank(cell.change, noise),
        )
        if cell.change.energy or not OTHER_MODALITY.search(cell.name):
            changes.append(change)
        # Quantisation's steps are too coarse for the order of a vector's values to show it.
        blurred = not cell.change.spectrum and change.relative_change <= 2 * noise
        if cell.change.energy and not cell.change.rounded and not blurred:
            edits.append((cell, change))
    reading, summary = _reading(survey, edits, noise)
    caveats = [
        "the vocabulary was resized" if survey.resized else "",
        f"{counted(survey.one_sided, 'tensor')} on one side only" if survey.one_sided else "",
        f"{counted(survey.packed, 'packed tensor')} could not be compared, so an edit there "
        "would not show"
        if survey.packed
        else "",
    ]
    summary = "; ".join(filter(None, [summary, *caveats])) + "."
    return Inspection.model_validate({"reading": reading, "summary": summary, "changes": changes})


def _reading(
    survey: _Survey, edits: list[tuple[_Cell, WeightChange]], noise: float
) -> tuple[str, str]:
    rounded = [cell.change.relative for cell in survey.cells if cell.change.rounded]
    rounding = "quantisation" if noise or survey.packed else "a cast"
    cosines = [c.change.cosine for c in survey.cells if c.is_matrix]
    if cosines and statistics.median(cosines) < _UNRELATED_COSINE:
        return "not-this-parent", (
            "Not made from this parent: the shapes match, but the weights are unrelated "
            f"(median cosine {statistics.median(cosines):.2f})"
        )
    low = [change for _, change in edits if change.rank]
    dense = [change for cell, change in edits if cell.change.spectrum and not change.rank]
    if low and len(low) >= 2 * len(dense):
        ranks = sorted(change.rank or 0 for change in low)
        span = f"{ranks[0]}" if ranks[0] == ranks[-1] else f"{ranks[0]} to {ranks[-1]}"
        summary = f"A low-rank edit: rank {span} in {_extent(low)}"
        if others := len(edits) - len(low):
            summary += f"; {counted(others, 'other tensor')} changed with no low rank"
        return "low-rank", summary + (f"; {rounding} explains the rest" if rounded else "")
    changed = [change for _, change in edits]
    if 0 < len(changed) <= len(rounded) and all(c.relative_change <= 2 * noise for c in changed):
        return "cast", f"Quantisation, with an edit too small to size in {_extent(changed)}"
    if changed:
        kind = "A full fine-tune or merge" if 2 * len(dense) > len(cosines) else "A full-rank edit"
        summary = f"{kind}: {_extent(changed)}"
        return "fine-tune", summary + (f"; {len(low):,} of them at low rank" if low else "")
    if rounded:
        return "cast", (
            f"{rounding.capitalize()}: {counted(len(rounded), 'tensor')} differ by rounding "
            f"alone, a median {_percent(statistics.median(rounded))}"
        )
    if survey.packed:
        return "cast", "Quantisation: the tensors that could be compared are equal"
    if survey.one_sided:
        return "fine-tune", "The tensors that both sides have are equal"
    return "identical", "The weights are identical" + (" where they overlap" * survey.resized)


def _extent(changes: list[WeightChange]) -> str:
    components = some(sorted({change.component for change in changes}), shown=3)
    layers = sorted({change.layer for change in changes if change.layer is not None})
    where = ""
    if layers:
        where = f"; layer {layers[0]}" if len(layers) == 1 else f"; layers {layers[0]}–{layers[-1]}"
    size = _percent(statistics.median(change.relative_change for change in changes))
    return f"{counted(len(changes), 'tensor')} ({components}{where}), changed by a median {size}"


def _percent(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.1 else f"{100 * fraction:.2g}%"
