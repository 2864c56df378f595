"""Stock lm-eval and transformers' `generate`, with a clock on them. Started by main.py.

Usage: stock.py tune|command|replies SPEC.json RESULT.json
"""

import json
import math
import sys
import time
from collections import defaultdict
from pathlib import Path

import torch

PROBE_ROWS = 8
PROBE_ROWS_ON_GPU = 128


def clock(work):
    start = time.perf_counter()
    result = work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return result, time.perf_counter() - start


def fastest(sizes, seconds_at):
    """Climbs through the batch sizes until one is clearly slower, or does not fit."""
    tried = {}
    for size in sizes:
        try:
            tried[size] = seconds_at(size)
        except torch.OutOfMemoryError:
            break
        if tried[size] > 1.05 * min(tried.values()):
            break
    return min(tried, key=tried.get, default=1), tried


def tune(spec):
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    lm = HFLM(spec["parent"], device=spec["device"], dtype=spec["dtype"])
    on_gpu = spec["device"] != "cpu"
    manager, best = TaskManager(), {}
    for work, names in spec["works"].items():
        instances, tasks = [], manager.load(names)["tasks"].values()
        generates = any(task.OUTPUT_TYPE == "generate_until" for task in tasks)
        if on_gpu:
            sizes = (32, 64, 128, 256, 512) if generates else (4, 8, 16, 32, 64, 128, 256)
            few = 1 if generates else PROBE_ROWS_ON_GPU
        else:
            sizes = (2, 4, 8, 16, 32) if generates else (1, 2, 4, 8)
            few = PROBE_ROWS if generates or work == "MMLU" else 2
        # Trying each size on all items would take longer than the run. A batch must still be full.
        limit = min(math.ceil(max(few, *sizes) / len(tasks)), spec["items"] or sys.maxsize)
        for task in tasks:
            if task.get_config("num_fewshot") != 0:
                task.set_config("num_fewshot", 5)
            task.set_fewshot_seed(1234)
            task.build_all_requests(limit=limit)
            instances += task.instances
        each = math.ceil(few / len(tasks))

        def seconds_a_request(size, instances=instances, each=each):
            kind = instances[0].request_type
            items = max(each, size if kind == "generate_until" else 0)
            lm.batch_size_per_gpu = size
            some = [instance for instance in instances if instance.doc_id < items]
            return clock(lambda: getattr(lm, kind)(some))[1] / len(some)

        lm.loglikelihood([type(instances[0])("loglikelihood", {}, ("Warm", " up"), 0)])
        best[work], tried = fastest(sizes, seconds_a_request)
        print(f"{work}: seconds a request by batch size: {tried}", file=sys.stderr)
    return best


def command(spec):
    """The real command line. Each task gets its own best batch size, which flatters stock."""
    from lm_eval.__main__ import cli_evaluate
    from lm_eval.models.huggingface import HFLM

    works = {name: work for work, names in spec["works"].items() for name in names}
    seconds, responses, sizes = {}, defaultdict(list), spec["batch_sizes"]

    def work_of(request):
        return works.get(request.task_name) or works[request.task_name.partition("_")[0]]

    def fitting(method, lm, work, requests):
        """The longest rows may need a smaller batch than those that were tried."""
        while True:
            lm.batch_size_per_gpu = sizes[work]
            try:
                return clock(lambda: method(lm, requests))
            except torch.OutOfMemoryError:
                if sizes[work] == 1:
                    raise
                sizes[work] //= 2

    def by_work(method):
        def timed(lm, requests):
            answers = {}
            for work in dict.fromkeys(map(work_of, requests)):
                own = [request for request in requests if work_of(request) == work]
                found, seconds[work] = fitting(method, lm, work, own)
                answers |= dict(zip(map(id, own), found, strict=True))
            for request in requests:
                answer = answers[id(request)]
                item = f"capability/{request.task_name}/{request.doc_id}"
                responses[item].append(answer if isinstance(answer, str) else answer[0])
            return [answers[id(request)] for request in requests]

        return timed

    HFLM.loglikelihood = by_work(HFLM.loglikelihood)
    HFLM.generate_until = by_work(HFLM.generate_until)
    sys.argv = [
        *("lm_eval", "--model", "hf", "--tasks", ",".join(works), "--num_fewshot", "5"),
        *("--model_args", f"pretrained={spec['parent']},dtype={spec['dtype']}"),
        *("--device", spec["device"]),
        *(("--limit", str(spec["items"])) if spec["items"] else ()),
    ]
    cli_evaluate()
    return {"seconds": seconds, "responses": responses, "batch_sizes": sizes}


def replies(spec):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(spec["parent"], padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(spec["parent"], dtype=spec["dtype"])
    model.to(spec["device"])
    chats = sorted(spec["chats"].items(), key=lambda pair: len(str(pair[1])))
    texts = {}

    def answer_all(size):
        for start in range(0, len(chats), size):
            items, batch = zip(*chats[start : start + size], strict=True)
            inputs = tokenizer.apply_chat_template(
                list(batch), add_generation_prompt=True, padding=True, return_tensors="pt"
            ).to(model.device)
            tokens = model.generate(**inputs, do_sample=False, max_new_tokens=256)
            new = tokenizer.batch_decode(
                tokens[:, inputs.input_ids.shape[1] :], skip_special_tokens=True
            )
            texts.update({item: [text] for item, text in zip(items, new, strict=True)})

    sizes = [max(1, len(chats) >> halvings) for halvings in range(4)]
    size, tried = fastest(sizes, lambda size: clock(lambda: answer_all(size))[1])
    return {"seconds": tried[size], "batch_size": size, "responses": texts}


if __name__ == "__main__":
    step, spec_file, result_file = sys.argv[1:]
    spec = json.loads(Path(spec_file).read_text())
    result = {"tune": tune, "command": command, "replies": replies}[step](spec)
    gpu_peak = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else None
    Path(result_file).write_text(json.dumps({"result": result, "gpu_peak": gpu_peak}))
