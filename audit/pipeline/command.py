"""A run's settings and command as they may be published: no local path."""

from typing import Any

from audit.backends.address import is_server, without_host
from audit.judging import shareable_judge
from audit.names import file_by_name
from audit.pipeline.job import MAY_BE_FILES, Job
from audit.records import Subject
from audit.settings import Settings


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


def repeat_command(job: Job, parent: Subject, modified: Subject, dtype: str) -> tuple[str, ...]:
    if job.command:
        return job.command
    words = ["audit", "pair", _spec(parent), _spec(modified)]
    # `auto` would give another dtype on another machine.
    settings = shareable(job.settings.model_copy(update={"dtype": dtype}))
    implied = shareable(job.implied)
    words += ["--suite", settings.suite]
    if job.config:
        words += ["--config", job.config.name]
    for name in Settings.model_fields:
        value = getattr(settings, name)
        if name == "chat_template_args":
            for assignment in settings.template_assignments:
                words += ["--chat-template-args", assignment]
        elif value != getattr(implied, name) and value is not None:
            words += _flag(name, value)
    options = job.options
    if options.data_dir:
        words += ["--data-dir", "DATA_DIR"]
    if options.until_decided:
        words += ["--until-decided", *(["--policy", options.policy.name] if options.policy else [])]
    return tuple(words)


def _spec(subject: Subject) -> str:
    if subject.kind == "server":
        return without_host(subject.name)
    if subject.hub_id and subject.revision:
        # A GGUF file's name is its Hub id and its path there.
        return f"{subject.name if subject.kind == 'gguf' else subject.hub_id}@{subject.revision}"
    return subject.hub_id or subject.name


def _flag(name: str, value: Any) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if isinstance(value, bool):
        return [flag] if value else []
    if name == "tasks":
        value = tuple(task.name for task in value)
    elif name == "seed":
        value = tuple(value.model_dump().values())
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, dict):
        return []  # Only a suite or a config file can set it.
    return [flag, ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
