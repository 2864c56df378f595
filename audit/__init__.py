"""Measure what an abliteration did to a language model, against its parent."""

from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from audit.errors import AuditError

if TYPE_CHECKING:
    from audit.pipeline.auditor import Auditor
    from audit.pipeline.outcome import Outcome

__all__ = ["AuditError", "Auditor", "pair"]


def __getattr__(name: str) -> Any:
    """`Auditor` imports torch, which most commands do without."""
    if name == "Auditor":
        from audit.pipeline.auditor import Auditor

        return Auditor
    raise AttributeError(f"module 'audit' has no attribute {name!r}")


def pair(parent: str | PathLike[str], modified: Any, **options: Any) -> "Outcome":
    """Audits `modified` against `parent`, writes the run folder, and returns its results.

    `parent` is a Hub id or a folder. `modified` is one of those, or a transformers model that is
    already in memory, which is left as it was, as is the caller's random state. `options` are the
    flags of `audit pair` with underscores, like `suite="quick"` or `only=["kl", "refusal"]`.
    Bad input raises `AuditError`.
    """
    from audit.pipeline.job import make_job
    from audit.pipeline.outcome import Outcome
    from audit.pipeline.run import run_pairs
    from audit.progress import SILENT

    job = make_job(options)
    modified = fspath(modified) if isinstance(modified, PathLike) else modified
    (run,) = run_pairs(fspath(parent), [modified], job, SILENT).runs
    gate = run.gate.outcome if run.gate else None
    return Outcome(**dict(run.results), path=run.path, gate=gate)
