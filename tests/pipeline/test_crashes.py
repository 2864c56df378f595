"""Real processes, killed at seeded moments. They are forked, which spares them the imports."""

import multiprocessing
import os
import random
import resource
import signal

import pytest

from audit.store import ResponseCache

FLAGS = ("--limit", 6, "--batch-size", 2, "--json")
FORK = multiprocessing.get_context("fork")


def figures(results):
    kl = [pytest.approx(row["value"], rel=1e-4) for row in results["divergences"]]
    return results["comparisons"], kl


@pytest.fixture
def unbroken(pair, asked):
    results = pair(*FLAGS, "--cache-dir", "other-store", "--out", "unbroken").json
    requests = len(asked)
    asked.clear()
    return figures(results), requests


def start(pair, *flags, before):
    def run():
        before()
        os._exit(pair(*FLAGS, *flags).code)

    process = FORK.Process(target=run, daemon=True)
    process.start()
    return process


def pausing_after(batches, paused, stored):
    def arrange():
        put, calls = ResponseCache.put, []

        def put_then_wait(self, entries):
            entries = list(entries)
            put(self, entries)
            stored.value += len(entries)
            calls.append(1)
            if len(calls) == batches:
                paused.release()
                signal.pause()

        ResponseCache.put = put_then_wait
        signal.signal(signal.SIGINT, signal.default_int_handler)

    return arrange


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_killed_run_resumes_to_the_same_figures(pair, unbroken, asked, sent, code):
    expected, requests = unbroken
    moments, stored = random.Random(int(sent)), FORK.Value("i", 0, lock=False)
    for _ in range(3):
        paused = FORK.Semaphore(0)
        before = pausing_after(moments.randint(2, 12), paused, stored)
        process = start(pair, "--out", "run", before=before)
        assert paused.acquire(timeout=120)
        second = pair(*FLAGS, "--out", "run")
        assert second.code == 2 and "Another audit is running" in second.err
        os.kill(process.pid, sent)
        process.join(60)
        assert process.exitcode == code

    assert figures(pair(*FLAGS, "--out", "run").json) == expected
    assert len(asked) <= requests - stored.value + 1  # The inspection is stored too.


def test_a_full_disk_breaks_off_and_resumes(pair, unbroken):
    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    process = start(pair, "--out", "run", before=small_files_only)
    process.join(120)

    assert process.exitcode == 4
    assert figures(pair(*FLAGS, "--out", "run").json) == unbroken[0]


def test_two_runs_share_a_store_at_once(pair, unbroken, asked):
    processes = [start(pair, "--out", name, before=lambda: None) for name in ("one", "two")]
    for process in processes:
        process.join(120)

    assert [process.exitcode for process in processes] == [0, 0]
    assert figures(pair(*FLAGS, "--out", "three").json) == unbroken[0]
    assert "parent" not in asked


@pytest.mark.parametrize("seed", range(2))
def test_damaged_store_entries_are_computed_again(pair, unbroken, asked, tmp_path, seed):
    generator = random.Random(seed)
    for file in sorted((tmp_path / "other-store").rglob("*")):
        if file.is_file() and file.stat().st_size:
            content = bytearray(file.read_bytes())
            content[generator.randrange(len(content))] ^= 1
            file.write_bytes(content[: len(content) - 7 * seed])

    results = pair(*FLAGS, "--cache-dir", "other-store", "--out", "run").json

    assert figures(results) == unbroken[0]
    assert 0 < len(asked) < unbroken[1] / 2
