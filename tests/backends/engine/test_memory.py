import pytest
import torch

from audit.backends.engine import Engine, memory, out_of_memory
from audit.backends.engine.traits import Traits
from tests.backends.engine import models
from tests.backends.engine.models import in_order


@pytest.fixture(autouse=True)
def quick_collection(monkeypatch):
    monkeypatch.setattr(memory.gc, "collect", lambda: 0)


def failing(name, when):
    """A model that runs out of memory in its last layer if `when(call number, tokens)`."""
    model, calls = models.build(name), []

    def hook(_, inputs):
        calls.append(when(len(calls), inputs[0].shape[:2].numel()))
        if calls[-1]:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model.model.layers[-1].register_forward_pre_hook(hook)
    return model, calls


FAULTS = {
    "in the check": lambda call, _: call == 0,
    "part-way": lambda call, _: call in (8, 12, 14),
    "on large passes": lambda _, tokens: tokens > 24,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ["dense", "lfm2"])
def test_no_row_is_lost_or_changed_when_memory_runs_out(name, fault):
    rows, prompts = models.choices(6, shots=3), models.prompts(shots=8, temperature=1.0)
    sound = Engine(models.cached(name))
    model, calls = failing(name, FAULTS[fault])
    engine = Engine(model, max_rows=4 if fault == "part-way" else None)

    scores = in_order(engine.score(rows), len(rows))
    assert any(calls)
    calls.clear()
    replies = in_order(engine.generate(prompts), len(prompts))

    expected = [total for total, _ in in_order(sound.score(rows), len(rows))]
    assert [total for total, _ in scores] == pytest.approx(expected, abs=2e-4)
    assert replies == in_order(sound.generate(prompts), len(prompts))
    assert not engine.fallbacks


@pytest.mark.parametrize("work", ["score", "generate"])
def test_memory_errors_surface_when_one_row_cannot_fit(work):
    model, _ = failing("dense", lambda *_: True)
    rows = models.prompts() if work == "generate" else models.choices()

    with pytest.raises(torch.OutOfMemoryError):
        list(getattr(Engine(model), work)(rows))
    assert model.config._attn_implementation == "sdpa"


def test_each_allocators_refusal_is_recognised():
    with pytest.raises(RuntimeError) as refusal:
        torch.empty(2**60, dtype=torch.uint8)

    assert out_of_memory(refusal.value)
    assert out_of_memory(MemoryError())
    assert out_of_memory(RuntimeError("MPS backend out of memory (MPS allocated: 17.9 GB)"))
    assert out_of_memory(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"))
    assert not out_of_memory(RuntimeError("CUDA error: an illegal memory access was encountered"))
    assert not out_of_memory(ValueError("out of memory"))


def test_the_budget_follows_free_memory_in_steps(monkeypatch):
    def budget(megabytes):
        monkeypatch.setattr(memory, "free_bytes", lambda _: megabytes * 2**20)
        return memory.budget_for(Traits(models.cached("dense")), None)

    assert budget(2).tokens < budget(5).tokens
    assert budget(5) == budget(7)
    assert budget(2**15) == budget(2**20)


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "used"),
    [
        ("0::/jobs/one", "jobs", "memory.max", "anon"),
        ("3:cpu:/\n4:memory:/jobs/one", "memory/jobs", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_control_groups_limit_bounds_free_memory(
    tmp_path, monkeypatch, membership, folder, limit, used
):
    (tmp_path / "membership").write_text(membership)
    for level, value in ((tmp_path / folder / "one", "max"), (tmp_path / folder, "5000")):
        level.mkdir(parents=True, exist_ok=True)
        (level / limit).write_text(value + "\n")
        (level / "memory.stat").write_text(f"{used} 2000\nfile 2500\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")

    assert memory.free_bytes(torch.device("cpu")) == 3000
