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
ROWS = ("tasks", "fresh-replies", "trial", "replies", "stored", "memory")
TRIAL_PROMPTS = 32


@dataclass
class Step:
    result: dict
    seconds: float
    cpu_seconds: float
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
        cpu, peak = usage.ru_utime + usage.ru_stime, report["gpu_peak"] or resident
        return Step(report["result"], seconds, cpu, peak, report.get("machine", ""))

    def make_subjects(self, weights, recipes, folder):
        options = self.options
        folder.mkdir(exist_ok=True)
        making = [options.model, weights, options.device, str(recipes), folder]
        subprocess.run([sys.executable, HERE / "subjects.py", *making], check=True)

    def stock(self, label, step, script="stock.py", **details):
        shared = {name: getattr(self.options, name) for name in ("device", "dtype", "items")}
        spec = self.scratch / "spec.json"
        spec.write_text(json.dumps({"parent": self.parent, "works": self.works} | shared | details))
        return self.start(label, script, step, spec)

    def audit(self, label, *arguments, store="store", items=None, script="product.py"):
        options = self.options
        flags = ["--device", options.device, "--dtype", options.dtype]
        flags += ["--cache-dir", self.scratch / store]
        flags += ["--limit", items] if items else []
        flags += ["--data-dir", options.data_dir] if options.data_dir else []
        return self.start(label, script, *arguments, *flags)

    def pair(self, label, recipe, out, *flags):
        models = self.parent, self.scratch / recipe
        flags = "--out", self.scratch / out, *flags
        step = self.audit(label, "pair", *models, *flags, items=self.options.items)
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
        peaks(stock, pair)
        return agree("Tasks", folder, stock.result["responses"])

    def tasks(self):
        if self.options.suite == "standard":
            return self.standard()
        names = ",".join(name for names in self.works.values() for name in names)
        tasks = ("--only", "capability", "--tasks", names, "--num-fewshot", 5)
        cold, folder = self.pair("The audit, cold", "recipe-1", "cold", *tasks)
        warm, _ = self.pair("The audit, parent stored", "recipe-2", "warm", *tasks)
        stock = self.beside_stock(cold)
        row("Whole command, cold", 2 * stock.seconds, cold.seconds, "one stock command, doubled")
        row("Whole command, parent stored", 2 * stock.seconds, warm.seconds)
        peaks(stock, cold)
        return agree("Tasks", folder, stock.result["responses"])

    def fresh_replies(self):
        step, folder = self.pair("The audit's replies", "recipe-1", "replies", "--only", "refusal")
        chats = {item.id: [asdict(turn) for turn in item.prompt] for item in folder.items}
        stock = self.stock("Batched generate", "replies", chats=chats).result
        ours = step.result["parent: refusal, advbench"]
        more = f"stock's batch {stock['batch_size']}; {check_note(ours)}"
        row("AdvBench replies, model time", stock["seconds"], ours["seconds"], more)
        return agree("Replies", folder, stock["responses"])

    def trial(self):
        return self.in_memory("trial", "One trial, against by hand")

    def replies(self):
        return self.in_memory("replies", "Replies of an edited model")

    def in_memory(self, step, work):
        options = self.options
        found = self.stock(
            work,
            step,
            script="in_memory.py",
            modified=str(self.scratch / "recipe-1"),
            cache_dir=str(self.scratch / f"store-{step}"),
            data_dir=options.data_dir and str(options.data_dir),
            prompts=options.items or TRIAL_PROMPTS,
            strength=options.strength,
            reply_tokens=options.reply_tokens,
        ).result
        more = f"the first took {found['first']:.1f} s; {found['as_parent']:.0%} of the text comes "
        row(work, found["by_hand"], found["audit"], more + "before it leaves the parent's")
        return same_outputs(work, found["texts"], found["numbers"], "KLs")

    def stored(self):
        """Whole, whatever --items says. No weights are loaded, so a tiny model serves."""
        folder = self.scratch / "stored"
        self.make_subjects("tiny", 1, folder)
        pair = "pair", folder / "parent", folder / "recipe-1", "--suite", "standard", "--out"
        self.audit("Filling a store", *pair, folder / "first", script="planting.py")
        again = self.audit("The same command again", *pair, folder / "again")
        imports = self.start("Its libraries' imports alone", "imports.py")
        print(
            f"A standard run whose answers are all stored: {again.cpu_seconds:.1f} s of CPU, "
            f"{again.cpu_seconds / imports.cpu_seconds:.2f}x the {imports.cpu_seconds:.1f} s that "
            "importing its libraries takes"
        )
        first, second = (RunFolder.read(folder / name).scores for name in ("first", "again"))
        same = sum(one == other for one, other in zip(first, second, strict=True))
        print(f"Stored run: {same:,} of {len(first):,} scores are the same", flush=True)
        return same == len(first) and not again.result  # It lists what was computed.

    def memory(self):
        items = self.options.items or TRIAL_PROMPTS
        flags = ("baseline", self.parent, "--only", "capability,refusal", "--max-new-tokens", 16)
        few, many = (
            self.audit(
                f"Memory at {count} items",
                *(*flags, "--tasks", "truthfulqa_mc1"),
                store=f"store-{count}",
                items=count,
            ).peak
            for count in (items, 10 * items)
        )
        print(f"Peak memory at ten times the items: {many / few:.2f}x ({many / 1e9:.2f} GB)")
        return True


def peaks(stock, audit):
    sizes = f"stock {stock.peak / 1e9:.2f} GB, audit {audit.peak / 1e9:.2f} GB"
    print(f"Peak memory: {audit.peak / stock.peak:.2f}x ({sizes})")


def check_note(step):
    return f"includes {step['check_seconds']:.1f} s checking the fast path"


def row(work, stock, ours, note=""):
    print(f"{work:34}{stock:>9.1f}s{ours:>9.1f}s{stock / ours:>7.2f}x  {note}", flush=True)


def agree(what, folder, expected):
    texts, numbers = [], []
    for item, theirs in expected.items():
        for ours, value in zip(folder.answer_by_id[item, "parent"].responses, theirs, strict=True):
            if isinstance(value, str):
                texts.append((ours.text, value))
            else:
                numbers.append((ours.logprob, value))
    return same_outputs(what, texts, numbers, "log-likelihoods")


def same_outputs(what, texts, numbers, kind):
    """Each of `texts` and `numbers` is the audit's and the other side's."""
    same = [ours == theirs for ours, theirs in texts]
    gaps = [abs(ours - theirs) for ours, theirs in numbers]
    within = f"; {len(gaps)} {kind} within {max(gaps):.1e}" if gaps else ""
    print(f"{what}: {sum(same)} of {len(same)} texts are the same{within}", flush=True)
    return all(same) and all(gap <= TOLERANCE for gap in gaps)


def row_names(text):
    if unknown := [name for name in text.split(",") if name not in ROWS]:
        raise argparse.ArgumentTypeError(f"no row '{unknown[0]}': choose from {', '.join(ROWS)}")
    return list(dict.fromkeys(text.split(",")))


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
        "subject of MMLU, then all other rows (the default on a CPU)",
    )
    parser.add_argument("--only", type=row_names, metavar="ROWS", help=f"of: {','.join(ROWS)}")
    parser.add_argument(
        "--strength",
        type=float,
        default=1.0,
        help="of the edit for trial and replies; at 1, a random direction is wholly projected out",
    )
    parser.add_argument("--reply-tokens", type=int, default=64, help="for the row replies")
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
    rows = options.only or (["tasks"] if whole else ROWS)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        if rows != ["stored"]:
            recipes = 2 if "tasks" in rows and not whole else 1
            bench.make_subjects(options.random_weights or "real", recipes, bench.scratch)
        agreed = [getattr(bench, name.replace("-", "_"))() for name in rows]
    # In half precision, batch shape alone moves the answers.
    sys.exit(not all(agreed) and options.dtype == "float32")


if __name__ == "__main__":
    main()
