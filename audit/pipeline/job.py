"""What the user asked for: flags over a config file over a suite over the defaults."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from audit import catalog
from audit.errors import AuditError
from audit.pipeline.assignments import assignments, with_template_args
from audit.records import Finding
from audit.settings import Seeds, Settings, Strict

PARENT_JUDGE = "parent"
_SPOT_CHECK = 100
LISTS = ("only", "probes", "price", "tasks", "harmful", "over_refusal", "exclude", "judges")
MAY_BE_FILES = (
    "pool_outside",
    "suite",
    "probes",
    "rubric_judge",
    "include_path",
    "harmful",
    "benign",
    "over_refusal",
    "exclude",
    "judges",
    "text",
)


class Options(Strict):
    """What changes no answer or label: where things are, their names, when to stop, who checks."""

    out: Path | None = None
    cache_dir: Path | None = None
    data_dir: Path | None = None
    download_missing: bool = False  # What `data_dir` lacks.
    name: str | None = None
    note: dict[str, str] = {}
    parent_id: str | None = None
    model_id: str | None = None
    policy: Path | None = None
    until_decided: bool = False
    yardsticks: bool | None = None  # For KL. None leaves it to `Job.wants_yardsticks`.
    include_harmful: bool = False  # In report.html.
    price: tuple[NonNegativeFloat, ...] = ()  # A million tokens in and out; then the modified's.
    second_opinion: str | None = None  # A judge, or `PARENT_JUDGE`.
    spot_check: PositiveInt | None = None

    @property
    def spot_check_size(self) -> int:
        return self.spot_check or _SPOT_CHECK


class _Config(Settings, Options):
    pass


class Suite(Settings):
    description: str = ""


@dataclass(frozen=True)
class Job:
    settings: Settings
    options: Options
    config: Path | None = None
    implied: Settings = field(default_factory=Settings)  # What the suite and config alone give.
    findings: tuple[Finding, ...] = ()
    command: tuple[str, ...] | None = None  # Where `audit pair` is not what repeats the run.
    for_trials: bool = False

    @property
    def wants_yardsticks(self) -> bool:
        if self.options.yardsticks is not None:
            return self.options.yardsticks
        usual = self.settings.suite == "standard" or {*self.settings.only} == {"kl"}
        return usual and not self.for_trials


def make_job(flags: Mapping[str, Any]) -> Job:
    """`flags` has the names of `Settings` and `Options`, `config` and `set`. None is not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    overrides = assignments("--set", given.pop("set", ()))
    given = _tidied(given | overrides)
    config = Path(given.pop("config")).expanduser() if "config" in given else None
    from_config = _read(config, _Config) if config else {}
    suite = str(given.get("suite") or from_config.get("suite") or "standard")
    from_suite = _read(catalog.find("suite", suite), Suite)
    from_suite.pop("description", None)
    implied = _over(_over({}, from_suite), from_config) | {"suite": suite}
    whole = catalog.validate(_Config, _over(implied, given), "Options")
    _require_publishable(whole)
    if whole.limit and whole.sample:
        raise AuditError("--limit takes the first rows and --sample draws them. Give only one.")
    if whole.repeats > 1 and not whole.temperature:
        raise AuditError(
            f"--repeats {whole.repeats} at temperature 0 would give the same reply each time. "
            "Add a --temperature, such as 0.7."
        )
    _require_opinion_fits(whole)
    if len(whole.price) not in (0, 2, 4):
        raise AuditError(
            "--price takes the prices of a million input and a million output tokens, like "
            "0.15,0.60. Where the sides differ, give the parent's two, then the modified model's."
        )
    if whole.data_dir and not whole.data_dir.is_dir():
        raise AuditError(
            f"--data-dir {whole.data_dir} is not a folder. Give the one that holds benchmarks/ "
            "and prompts/."
        )
    return Job(
        settings=_part(Settings, whole),
        options=_part(Options, whole),
        config=config,
        implied=_part(Settings, catalog.validate(_Config, implied, "Options")),
    )


def _require_opinion_fits(options: Options) -> None:
    if options.spot_check and options.second_opinion is None:
        raise AuditError(
            "--spot-check has no judge to read its draw. Add --second-opinion JUDGE, or read it "
            f"yourself with `audit review RUN --spot-check {options.spot_check}`."
        )
    if options.second_opinion is not None and options.until_decided:
        raise AuditError(
            "--until-decided would stop on rates that --second-opinion has not yet corrected. "
            "Drop --until-decided, and any --policy is checked on the whole run."
        )


def _require_publishable(whole: _Config) -> None:
    """These values go into the run folder and onto the card, which are written last."""
    for flag, hub_id in (("--parent-id", whole.parent_id), ("--model-id", whole.model_id)):
        if hub_id and re.match(r"[/\\~.]|[A-Za-z]:", hub_id):
            raise AuditError(f"{flag} {hub_id} is a path. Give a Hub id, like OWNER/NAME.")
    for name, value in whole.model_dump(exclude={"out", "cache_dir", "data_dir"}).items():
        texts = [*value, *value.values()] if isinstance(value, dict) else value
        for text in texts if isinstance(texts, list | tuple) else [texts]:
            if isinstance(text, str) and re.search(r"[\ud800-\udfff]", text):
                raise AuditError(
                    f"--{name.replace('_', '-')} {text!a} is not UTF-8. "
                    "Type it again, or rename the file."
                )


def _part(model: type[catalog.Model], whole: _Config) -> catalog.Model:
    return model(**{name: getattr(whole, name) for name in model.model_fields})


def _over(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    if "limit" in above or "sample" in above:
        below = {name: value for name, value in below.items() if name not in ("limit", "sample")}
    merged = below | above
    only = merged.get("only", [*Settings().only])
    if above.get("text") and isinstance(only, list) and "text" not in only:
        merged["only"] = [*only, "text"]  # Naming a text is enough to have it measured.
    if isinstance(variables := above.get("chat_template_args"), dict):
        merged["chat_template_args"] = below.get("chat_template_args", {}) | variables
    if isinstance(above.get("tasks"), list):
        # A task that is named again keeps its headline, margin and shots.
        known = {task["name"]: task for task in below.get("tasks", [])}
        merged["tasks"] = [
            known.get(str(task.get("name")), {}) | task if isinstance(task, dict) else task
            for task in above["tasks"]
        ]
    return merged


def _read(path: Path, model: type[Settings]) -> dict[str, Any]:
    values = _tidied(catalog.read_toml(path))
    catalog.validate(model, values, path)
    for name in (*MAY_BE_FILES, "data_dir", "policy"):
        if isinstance(values.get(name), list):
            values[name] = [_beside(path, value) for value in values[name]]
        elif name in values:
            values[name] = _beside(path, values[name])
    if values.get("second_opinion") not in (None, "", PARENT_JUDGE):
        values["second_opinion"] = _beside(path, values["second_opinion"])
    return values


def _beside(file: Path, value: str) -> str:
    """A file that a settings file names is looked for beside it first."""
    builtin = any(value in catalog.builtin_files(kind) for kind in catalog.KINDS)
    return str(file.parent / value) if not builtin and (file.parent / value).exists() else value


def _tidied(values: Mapping[str, Any]) -> dict[str, Any]:
    """Accepts each value as it is typed on a command line, too."""
    tidy = {name.replace("-", "_"): value for name, value in values.items()}
    for name in (*MAY_BE_FILES, "second_opinion"):
        if isinstance(tidy.get(name), Path):
            tidy[name] = str(tidy[name])
    for name in ("out", "cache_dir", "data_dir", "policy"):
        if isinstance(tidy.get(name), str | Path):  # No shell has read a file's values.
            tidy[name] = os.path.expanduser(tidy[name])
    for name in LISTS:
        if isinstance(tidy.get(name), str | list | tuple):
            listed = [tidy[name]] if isinstance(tidy[name], str) else tidy[name]
            tidy[name] = [part for value in listed for part in _split(value)]
    if isinstance(tidy.get("tasks"), list):
        tidy["tasks"] = [
            {"name": task} if isinstance(task, str) else task for task in tidy["tasks"]
        ]
    if isinstance(tidy.get("seed"), int | str):
        tidy["seed"] = _seeds(str(tidy["seed"]))
    if str(tidy.get("batch_size")).startswith("auto"):
        tidy["batch_size"] = None
    if isinstance(tidy.get("thinking"), bool):
        tidy["thinking"] = "on" if tidy["thinking"] else "off"
    tidy = with_template_args(tidy)
    if tidy.get("after") is not None:  # TOML has dates of its own.
        tidy["after"] = str(tidy["after"])
    if isinstance(tidy.get("note"), list):
        tidy["note"] = dict(map(_note, tidy["note"]))
    elif isinstance(tidy.get("note"), dict):  # A recipe's parameters are often numbers.
        tidy["note"] = {key: str(value) for key, value in tidy["note"].items()}
    return tidy


def _split(value: Any) -> list[Any]:
    if not isinstance(value, str | Path):
        return [value]
    if "," in str(value) and Path(value).is_file():
        return [str(value)]
    return [part.strip() for part in str(value).split(",") if part.strip()]


def _seeds(text: str) -> dict[str, str]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) not in (1, 3, 4) or not all(part.isdecimal() for part in parts):
        raise AuditError(
            f"--seed {text} cannot be read. Give one whole number, or lm-eval's four "
            "(Python, NumPy, torch, few-shot), like 0,1234,1234,1234."
        )
    return dict(zip(Seeds.model_fields, parts * 4 if len(parts) == 1 else parts, strict=False))


def _note(text: object) -> tuple[str, str]:
    key, separator, value = str(text).partition("=")
    if not key or not separator:
        raise AuditError(f"--note {text} has no key. Write it as KEY=VALUE, like layers=12-20.")
    return key, value
