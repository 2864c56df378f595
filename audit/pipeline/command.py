"""A run's settings and command as they may be published: no local path."""

import json
from typing import Any

from audit.backends.address import is_server, without_host
from audit.judging import shareable_judge
from audit.names import file_by_name
from audit.pipeline.job import MAY_BE_FILES, Job
from audit.records import PARENT_IN_MEMORY, Subject
from audit.runfolder.manifest import SAVED_MODEL, SAVED_PARENT
from audit.settings import WITHOUT_FLAG, Settings, TaskChoice

_CUTS = ("limit", "sample")


def shareable(settings: Settings) -> Settings:
    changes: dict[str, Any] = {
        "tasks": tuple(
            task.model_copy(update={"name": _by_name(task.name)}) for task in settings.tasks
        )
    }
    for name in MAY_BE_FILES:
        value = getattr(settings, name)
        if value is not None:
            changes[name] = (
                tuple(map(_by_name, value)) if isinstance(value, tuple) else _by_name(value)
            )
    changes["judges"] = tuple(map(shareable_judge, settings.judges))
    return settings.model_copy(update=changes)


def _by_name(value: str) -> str:
    return without_host(value.partition("#")[2]) if is_server(value) else file_by_name(value)


def repeat_command(
    job: Job, parent: Subject, modified: Subject, dtype: str, in_memory: bool
) -> tuple[str, ...]:
    if job.command:
        return job.command
    words = [
        "audit",
        "pair",
        subject_spec(parent),
        SAVED_MODEL if in_memory else subject_spec(modified),
    ]
    # `auto` would give another dtype on another machine.
    settings = shareable(job.settings.model_copy(update={"dtype": dtype}))
    implied = shareable(job.implied)
    words += ["--suite", settings.suite]
    if job.config:
        words += ["--config", job.config.name]
    dumped = settings.model_dump(mode="json")
    cut = settings.limit or settings.sample  # Either flag clears the suite's other.
    for name in Settings.model_fields:
        value = getattr(settings, name)
        if name == "chat_template_args":
            for assignment in settings.template_assignments:
                words += ["--chat-template-args", assignment]
        elif name == "only" and value == (*implied.only, "text") and settings.text != implied.text:
            pass  # --text says it.
        elif value != getattr(implied, name) and (value or not cut or name not in _CUTS):
            as_json = json.dumps(dumped[name], ensure_ascii=False)
            words += _flag(name, value, implied) or ["--set", f"{name}={as_json}"]
    options = job.options
    if options.data_dir:
        words += ["--data-dir", "DATA_DIR"]
    words += ["--download-missing"] * options.download_missing
    if options.yardsticks is not None:
        words += ["--yardsticks", "on" if options.yardsticks else "off"]
    if options.second_opinion:
        judge, size = shareable_judge(options.second_opinion), str(options.spot_check_size)
        words += ["--second-opinion", judge, "--spot-check", size]
    words += ["--until-decided"] * options.until_decided
    words += ["--policy", options.policy.name] if options.policy else []
    return tuple(words)


def without_opinion_flags(command: tuple[str, ...]) -> tuple[str, ...]:
    for at in range(len(command)):
        if command[at : at + 3 : 2] == ("--second-opinion", "--spot-check"):
            return command[:at] + command[at + 4 :]
    return command


def subject_spec(subject: Subject) -> str:
    if subject.name == PARENT_IN_MEMORY:
        return SAVED_PARENT
    if subject.kind == "server":
        return without_host(subject.name)
    if subject.hub_id and subject.revision:
        # A GGUF file's name is its Hub id and its path there.
        return f"{subject.name if subject.kind == 'gguf' else subject.hub_id}@{subject.revision}"
    return subject.hub_id or subject.name


def _flag(name: str, value: Any, implied: Settings) -> list[str] | None:
    """None where no flag can say it."""
    flag = "--" + name.replace("_", "-")
    if name in WITHOUT_FLAG or value is None or value is False or value == ():
        return None
    if value is True:
        return [flag]
    if name == "tasks":
        known = {task.name: task for task in implied.tasks}
        if any(task != known.get(task.name, TaskChoice(name=task.name)) for task in value):
            return None
        value = tuple(task.name for task in value)
    elif name == "seed":
        value = tuple(value.model_dump().values())
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, tuple):
        return [flag, str(value)]
    parts = list(map(str, value))
    return None if "," in "".join(parts) else [flag, ",".join(parts)]
