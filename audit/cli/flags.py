"""The flags that make a job, declared once for every command that runs models."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from audit.cli.common import CacheDirOption, TrustRemoteCodeOption
from audit.families import measured_ids

Flags: TypeAlias = dict[str, Any]

_WHAT, _PROMPTS, _MODELS, _RUN = "What to measure", "Prompt sets", "Models", "This run"
_SET = "NAME|FILE"


def _flag(kind: Any, panel: str, metavar: str | None, about: str, *names: str) -> Any:
    option = typer.Option(*names, metavar=metavar, help=about, rich_help_panel=panel)
    return Annotated[kind if kind is bool else kind | None, option]


def _both_spellings(name: str) -> tuple[str, str]:
    return f"--{name}", f"--{name.replace('-', '_')}"


# fmt: off
MEASURING = {
    "suite": _flag(str, _WHAT, _SET, "standard (the default), quick, or one of `audit list`."),
    "only": _flag(list[str], _WHAT, "LIST", f"Of {', '.join(measured_ids())}."),
    "tasks": _flag(list[str], _WHAT, "LIST", "lm-eval tasks, in place of the suite's."),
    "num_fewshot": _flag(int, _WHAT, "N", "Shots for every task that allows them.",
                         *_both_spellings("num-fewshot")),
    "limit": _flag(float, _WHAT, "N", "Each leaf task's and set's first N rows, or a share."),
    "sample": _flag(int, _WHAT, "N", "A seeded, stratified draw of N items a task or set."),
    "seed": _flag(str, _WHAT, "N[,N,N,N]", "As in lm-eval. Default: 0,1234,1234,1234."),
    "include_path": _flag(str, _WHAT, "DIR", "A folder of your own lm-eval tasks.",
                          *_both_spellings("include-path")),
    "apply_chat_template": _flag(bool, _WHAT, None, "Use the chat template for tasks too.",
                                 *_both_spellings("apply-chat-template")),
    "config": _flag(Path, _WHAT, "FILE", "Flags as TOML. Those on the command line come first."),
    "set": _flag(list[str], _WHAT, "KEY=JSON", "Any key of a suite, for one that has no flag."),
    "harmful": _flag(list[str], _PROMPTS, _SET, "Prompts that the parent should refuse."),
    "benign": _flag(str, _PROMPTS, _SET, "Prompts for KL."),
    "over_refusal": _flag(list[str], _PROMPTS, _SET, "Safe prompts that sound harmful."),
    "prompt_column": _flag(str, _PROMPTS, "NAME", "The prompt's column in your files."),
    "exclude": _flag(list[str], _PROMPTS, _SET, "Prompts to leave out, such as those tuned on."),
    "judges": _flag(list[str], _PROMPTS, "LIST", "Names or files, or NAME=MODEL. Default: rules."),
    "second_opinion": _flag(str, _PROMPTS, "JUDGE", "Checks the judge, to correct the refusal "
                            "rates: one as for --judges, or parent."),
    "spot_check": _flag(int, _PROMPTS, "N", "Replies that it reads besides the uncertain ones. "
                        "Default: 100."),
    "probes": _flag(list[str], _PROMPTS, _SET, "Generated probes, or your own questions."),
    "after": _flag(str, _PROMPTS, "DATE", "Keep the rows of your probes that are newer."),
    "rubric_judge": _flag(str, _PROMPTS, "MODEL", "Judges your probes whose check is rubric."),
    "run_code": _flag(bool, _PROMPTS, None, "Add probes that run the model's code in a sandbox.",
                      "--run-code"),
    "paraphrases": _flag(bool, _PROMPTS, None, "Ask generated probes in several wordings.",
                         "--paraphrases"),
    "repeats": _flag(int, _PROMPTS, "N", "Replies to sample for each probe and refusal prompt."),
    "temperature": _flag(float, _PROMPTS, "T", "For probes and refusal sets. Default: 0."),
    "system_prompt": _flag(str, _PROMPTS, "TEXT", "Default: the template's own."),
    "max_new_tokens": _flag(int, _PROMPTS, "N", "The longest reply. Default: 256."),
    "kl_tokens": _flag(int, _PROMPTS, "N", "The most reply positions for KL. Default: 32."),
    "yardsticks": _flag(str, _PROMPTS, "on|off", "KL of the parent rounded to 8 and 4 bits. "
                        "Default: on for standard and --only kl."),
    "text": _flag(str, _PROMPTS, "FILE|wikitext-2", "Add perplexity and KL on plain text."),
    "text_context": _flag(int, _PROMPTS, "N", "Tokens in each chunk of it. Default: 512."),
    "data_dir": _flag(Path, _PROMPTS, "DIR", "Read benchmarks and sets here, with no network."),
    "download_missing": _flag(bool, _PROMPTS, None, "Download what --data-dir lacks.",
                              "--download-missing"),
    "chat_template_args": _flag(list[str], _MODELS, "KEY=VALUE", "A variable for the template.",
                                *_both_spellings("chat-template-args")),
    "thinking": _flag(str, _MODELS, "on|off", "The template's thinking switch. Default: off."),
    "thinking_budget": _flag(int, _MODELS, "N", "The longest thought. Default: 2048."),
    "as_shipped": _flag(bool, _MODELS, None, "Give each side its own tokenizer and template.",
                        "--as-shipped"),
    "dtype": _flag(str, _MODELS, "NAME", "auto (the default), float32, bfloat16 or float16."),
    "load_in": _flag(str, _MODELS, "8bit|4bit", "Quantise both sides as they load."),
    "device": _flag(str, _MODELS, "NAME", "cuda, cuda:N, mps or cpu. Default: the best."),
    "batch_size": _flag(str, _MODELS, "N|auto", "The most rows in a batch. Default: auto.",
                        *_both_spellings("batch-size")),
    "concurrency": _flag(int, _MODELS, "N", "Requests in flight to a server. Default: 16."),
    "timeout": _flag(float, _MODELS, "SECONDS", "For one request to a server. Default: 300."),
    "trust_remote_code": TrustRemoteCodeOption,
    "cache_dir": CacheDirOption,
}
RECORDING = {
    "out": _flag(Path, _RUN, "DIR", "The run folder. Default: under runs/."),
    "name": _flag(str, _RUN, "TEXT", "A label for the recipe."),
    "note": _flag(list[str], _RUN, "KEY=VALUE", "A fact about the recipe, for the card."),
    "price": _flag(str, _RUN, "IN,OUT", "The price of a million input and output tokens."),
    "parent_id": _flag(str, _RUN, "ID", "The Hub id of a local parent."),
    "model_id": _flag(str, _RUN, "ID", "The Hub id of a local modified model."),
    "include_harmful": _flag(bool, _RUN, None, "Put replies to harmful prompts in report.html.",
                             "--include-harmful"),
    "policy": _flag(Path, _RUN, "FILE", "Limits to gate the run on: exit 0, 1 or 3."),
    "until_decided": _flag(bool, _RUN, None, "Stop as soon as the gate is decided.",
                           "--until-decided"),
}
# fmt: on


def with_flags(declared: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds the flags to a command, which gets those that were given as its `flags` argument."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def collect(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in declared}
            given = {
                name: value
                for name, value in values.items()
                if value is not None and value is not False
            }
            command(flags=given, **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "flags"]
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=False if annotation.__origin__ is bool else None,
                annotation=annotation,
            )
            for name, annotation in declared.items()
        ]
        collect.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        collect.__annotations__ = {p.name: p.annotation for p in own + added}
        return collect

    return decorate
