"""Made-up rows with the columns of the leaderboard's data sets, for its real task files."""

import json

import yaml

from tests.extras.compare.logs import BUILTIN

BOARD = BUILTIN / "leaderboard"
BBH = {
    config["dataset_name"]: config["doc_to_choice"]
    for config in (yaml.safe_load(f.read_text()) for f in (BOARD / "bbh_mc").glob("[a-z]*.yaml"))
}
MATH = (
    *("algebra", "counting_and_probability", "geometry", "intermediate_algebra"),
    *("number_theory", "prealgebra", "precalculus"),
)
MUSR = {"murder_mysteries": 2, "object_placements": 5, "team_allocation": 3}


def write_data(root):
    def write(path, configs):
        folder, listed = root / "benchmarks" / path, []
        folder.mkdir(parents=True)
        for name, splits in configs.items():
            for split, rows in splits.items():
                text = "".join(json.dumps(row) + "\n" for row in rows)
                (folder / f"{name}-{split}.jsonl").write_text(text)
            files = [{"split": split, "path": f"{name}-{split}.jsonl"} for split in splits]
            listed.append({"config_name": name, "data_files": files})
        (folder / "README.md").write_text(f"---\n{yaml.safe_dump({'configs': listed})}---\n")

    write(
        "SaylorTwift/bbh",
        {
            name: {"test": [{"input": f"Row {n}", "target": choices[n]} for n in range(2)]}
            for name, choices in BBH.items()
        },
    )
    problems = [
        {"problem": "Which number?", "level": "Level 5", "solution": f"It is $\\boxed{{{n}}}$."}
        for n in (7, 8)
    ]
    write(
        "DigitalLearningGmbH/MATH-lighteval",
        {name: {"train": problems, "test": problems} for name in MATH},
    )
    wrong = {f"Incorrect Answer {n}": f"wrong {n}" for n in (1, 2, 3)}
    questions = [{"Question": f"Row {n}", "Correct Answer": "right", **wrong} for n in range(3)]
    write(
        "Idavidrein/gpqa",
        {f"gpqa_{name}": {"train": questions} for name in ("main", "diamond", "extended")},
    )
    stories = {
        name: [
            {"narrative": "", "question": "Who?", "choices": str(names), "answer_choice": answer}
            for names in [[f"P{n}" for n in range(size)]]
            for answer in names
        ]
        for name, size in MUSR.items()
    }
    write("TAUR-Lab/MuSR", {"default": stories})
    options = [
        {"question": f"Row {n}", "options": ["x", "y"], "answer": "AB"[n % 2]} for n in range(5)
    ]
    write("TIGER-Lab/MMLU-Pro", {"default": {"test": options, "validation": options}})
    instructions = [["punctuation:no_comma"], ["punctuation:no_comma", "detectable_format:title"]]
    prompts = [
        {
            "key": n,
            "prompt": "Write.",
            "instruction_id_list": ids,
            "kwargs": [{"x": None}] * len(ids),
        }
        for n, ids in enumerate(instructions)
    ]
    write("wis-k/instruction-following-eval", {"default": {"train": prompts}})
    return root
