"""The real `audit` command, with a clock and token counts on it. Started by main.py.

Usage: product.py ARGUMENTS... RESULT.json
"""

import json
import sys
import time
from collections import defaultdict
from itertools import takewhile
from operator import eq
from pathlib import Path

from audit.cli.terminal import quiet_libraries


def tree_nodes(rows):
    """The tokens of all rows, with each shared prefix counted once."""
    paths = sorted([*row.context, *row.continuation[:-1]] for row in rows)
    before = [[], *paths]
    return sum(
        len(path) - sum(takewhile(bool, map(eq, path, last)))
        for path, last in zip(paths, before, strict=False)
    )


def main(arguments):
    quiet_libraries()
    import torch

    from audit import cli
    from audit.backends.cached_model import CachedModel
    from audit.backends.engine import Engine

    steps = defaultdict(lambda: defaultdict(float))
    current = {}
    compute, score, choose_path = CachedModel._compute, Engine.score, Engine._path

    def timed_compute(model, missing, title):
        step = current["step"] = steps[f"{model.side}: {title}"]
        current["rows"] = []
        responses = compute(model, missing, title)
        step["seconds"] += sum(response.seconds for response in responses.values())
        # Counting is slow, and is no part of the command's time.
        start = time.perf_counter()
        step["nodes"] += tree_nodes(current["rows"]) if model.side == "parent" else 0
        step["counting_seconds"] += time.perf_counter() - start
        return responses

    def counted_score(engine, rows):
        before = engine.tokens_fed
        yield from score(engine, rows)
        current["step"]["fed"] += engine.tokens_fed - before
        current["rows"] += rows

    def timed_check(engine, *details):
        start = time.perf_counter()
        path = choose_path(engine, *details)
        current["step"]["check_seconds"] += time.perf_counter() - start
        return path

    CachedModel._compute, Engine.score, Engine._path = timed_compute, counted_score, timed_check
    try:
        cli.main(arguments)
    except SystemExit as stop:
        if stop.code:
            raise
    if not torch.cuda.is_initialized():
        return {"result": steps, "gpu_peak": None, "machine": "the CPU"}
    peak = sum(map(torch.cuda.max_memory_allocated, range(torch.cuda.device_count())))
    return {"result": steps, "gpu_peak": peak, "machine": torch.cuda.get_device_name()}


if __name__ == "__main__":
    Path(sys.argv[-1]).write_text(json.dumps(main(sys.argv[1:-1])))
