"""The processes of a launch, played by threads: each sets its GPU and hashes a share."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from audit.backends import ranks
from audit.checkpoints import hashing, open_checkpoint, tensors
from audit.errors import AuditError
from tests.checkpoints.forms import train
from tests.simulated_gpus import simulated_gpus


class Threads:
    count = 2

    def __init__(self):
        self._own, self._values = threading.local(), {}
        self._barrier = threading.Barrier(self.count, timeout=60)
        self._turn = threading.Lock()  # Building a model changes torch's global state.

    @property
    def index(self):
        return self._own.index

    def gather(self, own):
        self._values[self.index] = own
        self._turn.release()
        self._barrier.wait()
        values = [self._values[index] for index in range(self.count)]
        self._barrier.wait()
        self._turn.acquire()
        return values

    def open(self, *folders):
        def one(index):
            self._own.index = index
            try:
                with self._turn:
                    return open_checkpoint(str(folders[index]), "parent").subject.fingerprint
            except AuditError as error:
                return str(error)

        with hashing.shared_by(self), ThreadPoolExecutor(self.count) as pool:
            return list(pool.map(one, range(self.count)))


def test_each_tensor_is_hashed_once_to_the_same_fingerprint(healthy, tmp_path, monkeypatch):
    train(tmp_path, healthy.folder)
    scanned, scan = [], tensors.scan
    monkeypatch.setattr(tensors, "scan", lambda one: scanned.append(one.span) or scan(one))
    alone = open_checkpoint(str(tmp_path), "parent").subject.fingerprint
    spans = sorted(scanned)
    scanned.clear()
    assert Threads().open(tmp_path, tmp_path) == [alone, alone]
    assert sorted(scanned) == spans


def test_an_error_in_one_process_reaches_all(healthy, monkeypatch):
    span = tensors.list_tensors([healthy.folder / "model.safetensors"])["lm_head.weight"].span

    def failing(tensor, scan=tensors.scan):
        if tensor.span == span:
            raise OSError("bad sector")
        return scan(tensor)

    monkeypatch.setattr(tensors, "scan", failing)
    assert all("bad sector" in one for one in Threads().open(healthy.folder, healthy.folder))


def test_processes_that_see_other_tensors_stop(healthy, twin):
    twin.set("config.json", num_hidden_layers=1)
    assert all("same files" in one for one in Threads().open(healthy.folder, twin.folder))


@pytest.mark.parametrize(
    ("gpus", "device", "taken"), [(2, None, 1), (1, None, None), (1, "cpu", 0), (3, "cuda:2", 2)]
)
def test_each_process_takes_its_own_gpu(monkeypatch, gpus, device, taken):
    for name, value in {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "LOCAL_RANK": 1}.items():
        monkeypatch.setenv(name, str(value))
    for name in ("init_process_group", "destroy_process_group", "get_rank", "get_world_size"):
        monkeypatch.setattr(torch.distributed, name, lambda *_, **__: 1)
    with simulated_gpus(gpus) as simulated:
        if taken is None:
            with pytest.raises(AuditError, match=r"2 processes.*1 GPU"), ranks.joined(device):
                pass
        else:
            with ranks.joined(device):
                assert simulated.current == taken
