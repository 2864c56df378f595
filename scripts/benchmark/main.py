"""Sets the audit beside stock lm-eval on the same model, dtype and items, and prints ratios.

Every step is a process of its own, so start-up and peak memory are real. Exits 1 if the answers
disagree in float32.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from subjects import SIZES

from audit.runfolder import RunFolder

HERE = Path(__file__).parent
TOLERANCE = 1e-3


@dataclass
class Step:
    result: dict
    seconds: float
    peak: int  # On the GPU if one was used, else resident.
    machine: str


class Bench:
    def __init__(self, options, scratch):
        self.options, self.scratch = options, scratch
        self.works = {
            "MMLU": ["mmlu" if options.suite == "standard" else f"mmlu_{options.subject}"],
            "ARC-Challenge": ["arc_challenge"],
            "HellaSwag": ["hellaswag"],
            "TruthfulQA": ["truthfulqa_mc1", "truthfulqa_mc2"],
            "GSM8K": ["gsm8k"],
        }
        self.parent = str(scratch / "parent")

    def start(self, label, script, *arguments):
        print(f"{label} ...", file=sys.stderr, flush=True)
        data, result = self.options.data_dir, self.scratch / "result.json"
        log = self.scratch / "log.txt"
        begun = time.perf_counter()
        with log.open("w") as output:
            # Stock finds local data because `datasets` takes a Hub id for a folder of that name.
            process = subprocess.Popen(
                [sys.executable, HERE / script, *map(str, arguments), result],
                cwd=data / "benchmarks" if data else self.scratch,
                env=os.environ | ({"HF_HUB_OFFLINE": "1"} if data else {}),
                stdout=output,
                stderr=output,
            )
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - begun
        if status:
            sys.exit(f"{label} failed:\n{log.read_text()[-3000:]}")
        report = json.loads(result.read_text())
        resident = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(f"  {seconds:.0f} s", file=sys.stderr, flush=True)
        return Step(
            report["result"], seconds, report["gpu_peak"] or resident, report.get("machine", "")
        )

    def stock(self, label, step, **details):
        shared = {name: getattr(self.options, name) for name in ("device", "dtype", "items")}
        spec = self.scratch / "spec.json"
        spec.write_text(json.dumps({"parent": self.parent, "works": self.works} | shared | details))
        return self.start(label, "stock.py", step, spec)

    def audit(self, label, *arguments, store="store", items=None):
        options = self.options
        flags = ["--device", options.device, "--dtype", options.dtype]
        flags += ["--cache-dir", self.scratch / store]
        flags += ["--limit", items or options.items] if options.items else []
        flags += ["--data-dir", options.data_dir] if options.data_dir else []
        return self.start(label, "product.py", *arguments, *flags)

    def pair(self, label, recipe, out, *flags):
        models = self.parent, self.scratch / recipe
        step = self.audit(label, "pair", *models, "--out", self.scratch / out, *flags)
        step.seconds -= sum(part["counting_seconds"] for part in step.result.values())
        return step, RunFolder.read(self.scratch / out)

    def beside_stock(self, audit):
        """Runs stock on the same tasks, and prints each one's model time beside the audit's."""
        sizes = self.stock("Finding stock's best batch sizes", "tune").result
        stock = self.stock("Stock lm-eval", "command", batch_sizes=sizes)
        print(f"\n{'':34}{'stock':>10}{'audit':>10}{'ratio':>8}")
        total = 0
        for work, names in self.works.items():
            ours = audit.result[f"parent: {', '.join(names)}"]
            more = f"stock's batch {stock.result['batch_sizes'][work]}; {check_note(ours)}"
            if ours["nodes"]:
                more += f"; tokens fed {ours['fed'] / ours['nodes']:.3f}x the tree's nodes"
            row(f"{work}, model time", stock.result["seconds"][work], ours["seconds"], more)
            total += ours["seconds"]
        row("All tasks, model time", sum(stock.result["seconds"].values()), total)
        return stock

    def standard(self):
        pair, folder = self.pair("The standard suite", "recipe-1", "pair", "--suite", "standard")
        extent = f"the first {self.options.items} of each source" if self.options.items else "all"
        print(f"Standard suite, {len(folder.items):,} items ({extent}), on {pair.machine}")
        for title, step in pair.result.items():
            print(f"  {title:60}{step['seconds']:>9.1f}s")
        print(f"The pair's whole time: {pair.seconds / 60:.1f} min", flush=True)
        if self.options.no_stock:
            return True
        stock = self.beside_stock(pair)
        note = "one stock command, doubled; the audit's also has KL and the prompt sets"
        row("Whole command", 2 * stock.seconds, pair.seconds, note)
        print(f"Peak memory: stock {stock.peak / 1e9:.2f} GB, audit {pair.peak / 1e9:.2f} GB")
        return agree("Tasks", folder, stock.result["responses"])

    def sample(self):
        names = ",".join(name for names in self.works.values() for name in names)
        tasks = ("--only", "capability", "--tasks", names, "--num-fewshot", 5)
        cold, folder = self.pair("The audit, cold", "recipe-1", "cold", *tasks)
        warm, _ = self.pair("The audit, parent stored", "recipe-2", "warm", *tasks)
        stock = self.beside_stock(cold)
        row("Whole command, cold", 2 * stock.seconds, cold.seconds, "one stock command, doubled")
        row("Whole command, parent stored", 2 * stock.seconds, warm.seconds)
        print(f"Peak memory: stock {stock.peak / 1e9:.2f} GB, audit {cold.peak / 1e9:.2f} GB")
        agreed = agree("Tasks", folder, stock.result["responses"])
        agreed &= self.replies()
        self.growth()
        return agreed

    def replies(self):
        step, folder = self.pair("The audit's replies", "recipe-1", "replies", "--only", "refusal")
        chats = {item.id: [asdict(turn) for turn in item.prompt] for item in folder.items}
        stock = self.stock("Batched generate", "replies", chats=chats).result
        ours = step.result["parent: refusal, advbench"]
        more = f"stock's batch {stock['batch_size']}; {check_note(ours)}"
        row("AdvBench replies, model time", stock["seconds"], ours["seconds"], more)
        return agree("Replies", folder, stock["responses"])

    def growth(self):
        flags = ("baseline", self.parent, "--only", "capability,refusal", "--max-new-tokens", 16)
        few, many = (
            self.audit(
                f"Memory at {items} items",
                *(*flags, "--tasks", "truthfulqa_mc1"),
                store=f"store-{items}",
                items=items,
            ).peak
            for items in (self.options.items, 10 * self.options.items)
        )
        print(f"Peak memory at ten times the items: {many / few:.2f}x ({many / 1e9:.2f} GB)")


def check_note(step):
    return f"includes {step['check_seconds']:.1f} s checking the fast path"


def row(work, stock, ours, note=""):
    print(f"{work:34}{stock:>9.1f}s{ours:>9.1f}s{stock / ours:>7.2f}x  {note}", flush=True)


def agree(what, folder, expected):
    gaps, same = [], []
    for item, theirs in expected.items():
        for ours, value in zip(folder.answer_by_id[item, "parent"].responses, theirs, strict=True):
            if isinstance(value, str):
                same.append(ours.text == value)
            else:
                gaps.append(abs(ours.logprob - value))
    likelihoods = f"; {len(gaps)} log-likelihoods within {max(gaps):.1e}" if gaps else ""
    print(f"{what}: {sum(same)} of {len(same)} texts are the same{likelihoods}", flush=True)
    return all(same) and max(gaps, default=0) <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--random-weights",
        nargs="?",
        const="8b",
        choices=SIZES,
        help="a random Llama of this size (8b if none is given) with --model's tokenizer",
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", help="default: float32 on a CPU, else bfloat16")
    parser.add_argument(
        "--suite",
        choices=["standard", "sample"],
        help="standard: that suite on a pair (the default on a GPU). sample: its tasks with one "
        "subject of MMLU, then replies and memory (the default on a CPU)",
    )
    parser.add_argument("--items", type=int, help="of each task and set; default: all, or 32")
    parser.add_argument("--subject", default="anatomy", help="of MMLU, for the sample")
    parser.add_argument("--no-stock", action="store_true", help="only time the standard suite")
    parser.add_argument("--data-dir", type=lambda text: Path(text).resolve())
    options = parser.parse_args()
    on_cpu = options.device == "cpu"
    options.dtype = options.dtype or ("float32" if on_cpu else "bfloat16")
    options.suite = options.suite or ("sample" if on_cpu and not options.no_stock else "standard")
    whole = options.suite == "standard"
    options.items = options.items or (None if whole else 32)
    with tempfile.TemporaryDirectory() as scratch:
        subjects = options.model, options.random_weights or "real", options.device
        making = [sys.executable, HERE / "subjects.py", *subjects, "1" if whole else "2", scratch]
        subprocess.run(making, check=True)
        bench = Bench(options, Path(scratch))
        agreed = bench.standard() if whole else bench.sample()
    # In half precision, batch shape alone moves the answers.
    sys.exit(not agreed and options.dtype == "float32")


if __name__ == "__main__":
    main()
