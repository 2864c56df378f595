"""From what the user typed to probe sets."""

from pathlib import Path

from audit.errors import AuditError, did_you_mean
from audit.probes.builtin import builtin_set
from audit.probes.dates import read_date
from audit.probes.generators import SETS
from audit.probes.sandbox import Sandbox
from audit.probes.sets import FUNCTION, ProbeSet
from audit.probes.users import users_set
from audit.settings import Settings


def load_probes(settings: Settings) -> tuple[list[ProbeSet], Sandbox | None]:
    """The run's sets, and a working sandbox if they need one. No flag is silently ignored."""
    try:
        cut_off = None if settings.after is None else read_date(settings.after)
    except AuditError as error:
        raise AuditError(f"--after: {error}") from None
    sandbox = Sandbox() if settings.run_code else None
    sets = [
        builtin_set(spec.lower(), settings)
        if spec.lower() in SETS
        else users_set(_file(spec), settings, cut_off)
        for spec in settings.probes
    ]
    _require_flags_apply(settings, sets)
    return sets, sandbox


def _file(spec: str) -> Path:
    path = Path(spec).expanduser()
    if not path.is_file():
        raise AuditError(
            f"'{spec}' is neither a built-in probe set nor a file.{did_you_mean(spec, SETS)} "
            f"Built in: {', '.join(SETS)}."
        )
    return path


def _require_flags_apply(settings: Settings, sets: list[ProbeSet]) -> None:
    checks = {item.details["check"] for found in sets for item in found.items}
    if settings.run_code and FUNCTION not in checks:
        raise AuditError("--run-code adds items to the retention set. Add --probes retention.")
    if settings.paraphrases and not any(found.rewordings for found in sets):
        raise AuditError(
            f"--paraphrases rewords built-in probes. Add one of {', '.join(SETS)} to --probes."
        )
    if settings.after is not None and not sets:
        raise AuditError("--after picks rows of your own probes by date. Add --probes FILE.")
