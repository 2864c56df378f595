"""Cards for made-up models, in the shapes that published cards take."""

TOP = "---\nbase_model: acme/Otter-7B-Instruct\n---\n# me/Otter-7B-Instruct-abliterated\n\n"


def table(header, *rows):
    lines = [header, "|".join(["---"] * len(header.split("|"))), *rows]
    return "".join(f"|{line}|\n" for line in lines) + "\n"


def card(header, *rows):
    return TOP + table(header, *rows)


def heretic(*rows, parent="[acme/Otter-7B-Instruct](https://example.org/otter)"):
    return (
        "---\nbase_model: acme/Otter-7B\nmodel-index:\n- name: Otter-7B-Instruct\n  results:\n"
        "  - dataset: {name: MMLU, type: cais/mmlu}\n    metrics: [{type: acc, value: 71.5}]\n---\n"
        f"# This is a decensored version of {parent}, made using [Heretic](h) v1\n\n"
        "## Abliteration parameters\n\n"
        + table("Parameter|Value", "**direction_index**|17.20", "**mlp.down_proj.max_weight**|1.31")
        + "## Performance\n\n"
        + table(f"Metric|This model|Original model ({parent})", *rows)
        + "-----\n\n## Results\n\n"
        + table("Benchmark|This model|Base", "GSM8K|88.1|61.0")
    )


def harness(model, mmlu, gsm8k):
    return (
        f"```\nhf (pretrained={model},dtype=bfloat16), limit: None, batch_size: 8\n"
        + table(
            "Tasks|Version|Filter|n-shot|Metric| |Value| |Stderr",
            f"gsm8k|3|flexible-extract|5|exact_match|↑|{gsm8k[0]}|±|0.0121",
            f" | |strict-match|5|exact_match|↑|{gsm8k[1]}|±|0.0125",
            f"mmlu|2|none| |acc|↑|{mmlu}|±|0.0038",
            " - anatomy|1|none|0|acc|↑|0.5111|±|0.0432",
        )
        + table(
            "Groups|Version|Filter|n-shot|Metric| |Value| |Stderr",
            f"mmlu|2|none| |acc|↑|{mmlu}|±|0.0038",
        )
        + "```\n\n"
    )


BOARD = (
    "---\nmodel-index:\n- name: Otter-7B-abliterated\n  results:\n"
    + "".join(
        f"  - dataset: {{name: {name}, type: x, args: {{num_few_shot: 0}}}}\n"
        f"    metrics: [{{type: acc_norm, value: {value}, name: normalized accuracy}}]\n"
        "    source: {name: Open LLM Leaderboard}\n"
        for name, value in (("GPQA (0-shot)", 0.67), ("MuSR (0-shot)", 9.14))
    )
    + "---\n# Otter-7B-abliterated\n\n# Open LLM Leaderboard Evaluation Results\n\n"
    + table("Metric|Value", "Avg.|21.40", "IFEval (0-Shot)|70.25", "GPQA (0-shot)| 0.67")
)
