"""Finds and reads the results files of one model's lm-eval runs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError, field_validator

from audit.errors import AuditError
from audit.phrases import listed
from audit.records import Role
from audit.render.text import one_line

MAX_RESULTS_BYTES = 64 << 20
MAX_FOLDER_DEPTH = 3
RERUN = "Copy it again, or repeat that lm_eval run."

_STAMP = re.compile(r"_(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?)\.json$")
# Other arguments may change between a model's runs, as its batch size or its server's port do.
_NAMING_ARGUMENTS = ("pretrained", "model", "revision", "subfolder", "peft", "delta", "gguf_file")


def logs_error(message: str) -> AuditError:
    """Messages quote the logs, which may hold escape codes."""
    return AuditError(one_line(message))


class RunConfig(BaseModel):
    model: str = "unknown"
    # May hold paths and keys: only named values leave this object.
    model_args: dict[str, Any] = Field({}, repr=False)
    gen_kwargs: dict[str, Any] = {}
    model_dtype: str | None = None
    model_num_parameters: int | None = None
    model_sha: str | None = None
    peft_sha: str | None = None
    delta_sha: str | None = None
    fewshot_seed: int | None = None

    @field_validator("model_args", "gen_kwargs", mode="before")
    @classmethod
    def _as_table(cls, value: Any) -> Any:
        """Older versions, and the Python interface, log these as they were typed."""
        if isinstance(value, str):
            return dict(re.findall(r"(?:^|,)\s*(\w+)=([^,]*)", value))
        return value or {}


class Count(BaseModel):
    original: int
    effective: int


class ResultsFile(BaseModel):
    results: dict[str, dict[str, Any]]
    configs: dict[str, dict[str, Any]] = Field(repr=False)  # Each repeats `model_args`.
    config: RunConfig
    counts: dict[str, Count] = Field(alias="n-samples")
    shots: dict[str, int | None] = Field({}, alias="n-shot")
    versions: dict[str, Any] = {}
    higher_is_better: dict[str, dict[str, bool | None] | None] = {}
    group_subtasks: dict[str, list[str]] = {}
    task_hashes: dict[str, str] = {}  # Empty without --log_samples.
    model_name: str | None = None
    system_instruction: str | None = None
    chat_template: str | None = None  # Empty where a server applies its own.
    fewshot_as_multiturn: bool | None = None
    lm_eval_version: str | None = None
    transformers_version: str | None = None
    tokenizer_bos_token: list[Any] | None = None
    tokenizer_eos_token: list[Any] | None = None
    max_length: int | None = None

    def leaves(self, name: str, inside: tuple[str, ...] = ()) -> list[str]:
        children = [] if name in inside else self.group_subtasks.get(name)
        if not children:
            return [name]
        found = [leaf for child in children for leaf in self.leaves(child, (*inside, name))]
        return list(dict.fromkeys(found))

    def figures(self, name: str) -> dict[str, Any]:
        """lm-eval's own figures for a task or group, by scorer."""
        return {
            key: value
            for key, value in self.results.get(name, {}).items()
            if "," in key and not key.rpartition(",")[0].endswith("_stderr")
        }


@dataclass(frozen=True)
class LoggedTask:
    name: str
    run: ResultsFile
    samples: Path

    @property
    def config(self) -> dict[str, Any]:
        return self.run.configs[self.name]

    @property
    def shots(self) -> int:
        return self.run.shots.get(self.name) or 0

    @property
    def version(self) -> str:
        return str(self.run.versions.get(self.name))

    def declared(self, key: str, naming: str) -> dict[str, dict]:
        """The entries of a list in the task's config, by name."""
        entries = self.config.get(key) or []
        return {str(entry.get(naming)): entry for entry in entries if isinstance(entry, dict)}


@dataclass
class Logs:
    """One side: its tasks, each from exactly one run."""

    role: Role
    tasks: dict[str, LoggedTask] = field(default_factory=dict)
    runs: list[ResultsFile] = field(default_factory=list)
    without_samples: list[ResultsFile] = field(default_factory=list)


@contextmanager
def reading(where: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise logs_error(f"Cannot read {where}: {error.strerror}. {RERUN}") from None
    except UnicodeDecodeError:
        raise logs_error(
            f"{where} is cut short, or is not UTF-8 as lm-eval writes it. {RERUN}"
        ) from None
    except ValidationError as error:
        # Pydantic's full message would print the input, which may hold a key.
        problem = error.errors()[0]
        if problem["type"] == "json_invalid":
            cause = f"is cut short or damaged ({problem['msg']}). {RERUN}"
        else:
            key = ".".join(map(str, problem["loc"])) or "content"
            cause = (
                f"is not as lm-eval 0.4.3 or later writes it ({key}: {problem['msg']}). "
                "Give the files unchanged, or repeat that run with a newer lm-eval."
            )
        raise logs_error(f"{where} {cause}") from None


def read_logs(path: Path, role: Role) -> Logs:
    runs = {file: _read_results(file) for file in _results_files(path.expanduser())}
    _require_one_model(path, runs)
    logs, origins = Logs(role), dict[str, Path]()
    for file, run in runs.items():
        stamp = "".join(_STAMP.findall(file.name))
        samples = {name: file.parent / f"samples_{name}_{stamp}.jsonl" for name in run.configs}
        beside = set(file.parent.iterdir())
        if not run.task_hashes and beside.isdisjoint(samples.values()):
            logs.without_samples.append(run)
            continue
        logs.runs.append(run)
        for name in dict.fromkeys([*run.results, *samples]):
            if name not in samples:
                continue
            if name in origins:
                raise logs_error(
                    f"The task '{name}' was run twice: in {origins[name]} and in {file}. Give the "
                    "results file that you mean in place of the folder, or move the other away."
                )
            if samples[name] not in beside or name not in run.counts:
                raise logs_error(
                    f"{file} lists the task '{name}', but {samples[name].name} is not beside it. "
                    "Keep the files of a run together, under the names that lm-eval gave them."
                )
            origins[name] = file
            logs.tasks[name] = LoggedTask(name, run, samples[name])
    if not logs.tasks:
        raise logs_error(
            f"{path} holds lm-eval's totals but no samples, so its items cannot be paired. "
            "Repeat that lm_eval run with --log_samples."
        )
    return logs


def _results_files(path: Path) -> list[Path]:
    if path.is_file() and path.suffix == ".json":
        return [path]
    if not path.is_dir():
        raise logs_error(
            f"{path} is not a folder or a results file. Give the --output_path of an lm_eval run; "
            "for models, use `audit pair`."
        )
    found = [
        file
        for depth in range(MAX_FOLDER_DEPTH)
        for file in sorted(path.glob("*/" * depth + "*.json"))
        if _STAMP.search(file.name) and not file.name.startswith(".")
    ]
    if not found:
        raise logs_error(
            f"{path} holds no results_DATE.json, down to {MAX_FOLDER_DEPTH - 1} folders deep. Give "
            "the --output_path of a finished `lm_eval --log_samples`; for models, use `audit pair`."
        )
    return found


def _read_results(file: Path) -> ResultsFile:
    with reading(file):
        if file.stat().st_size > MAX_RESULTS_BYTES:
            raise logs_error(f"{file} is over 64 MiB, the limit for a results file. Is it one?")
        return ResultsFile.model_validate_json(file.read_text(encoding="utf-8-sig"))


def _require_one_model(path: Path, runs: dict[Path, ResultsFile]) -> None:
    by_model: dict[tuple[str, ...], Path] = {}
    for file, run in runs.items():
        arguments = {"revision": "main"} | run.config.model_args
        names = [run.model_name, *map(arguments.get, _NAMING_ARGUMENTS)]
        by_model.setdefault(tuple(str(name).rstrip("/\\") for name in names), file)
    commits = {run.config.model_sha: file for file, run in runs.items() if run.config.model_sha}
    for files in (by_model.values(), commits.values()):
        if len(files) > 1:
            raise logs_error(
                f"{path} holds runs of {len(files)} models or revisions, such as "
                f"{listed([str(file) for file in files][:3])}. Give one model's folder, or one "
                "results file."
            )
