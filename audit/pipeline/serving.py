"""What a server among the sides changes: which measures run, and where its replies are kept."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from audit.backends import ranks
from audit.backends.cached_model import CachedModel
from audit.backends.server.backend import NO_DISTRIBUTIONS, ServerBackend
from audit.backends.server.respondent import ServerRespondent
from audit.files import digest
from audit.measures.base import Measure
from audit.measures.kl import KL
from audit.pipeline.evaluate import first_requests
from audit.records import Finding

_REPLIES = ".replies"


def unchecked(side: str) -> Finding:
    return Finding(
        "server-unchecked",
        "warning",
        f"The {side} model answered through a server, whose weights, chat template, tokenizer "
        "and precision cannot be checked. A delta may come from any of them, not from the edit.",
    )


def unserved(respondent: CachedModel, measures: Sequence[Measure]) -> dict[Measure, str]:
    """The measures that this side cannot answer, and why."""
    backend = respondent.backend
    if not isinstance(backend, ServerBackend):
        return {}
    lacking = {
        measure: NO_DISTRIBUTIONS
        if isinstance(measure, KL)
        else backend.lacks(first_requests([measure]))
        for measure in measures
    }
    return {measure: f"the {backend.side} server {why}" for measure, why in lacking.items() if why}


def not_measured(reasons: Mapping[Measure, str]) -> list[Finding]:
    titles = defaultdict(list)
    for measure, reason in reasons.items():
        titles[reason].append(measure.title)
    return [
        Finding("not-measured", "warning", f"{'; '.join(names)}: not measured, because {reason}.")
        for reason, names in titles.items()
    ]


@contextmanager
def replies_kept(respondents: Sequence[CachedModel], top: Path, run: str) -> Iterator[None]:
    """Servers' replies lie in the run's folder until it is done, so only a resume reuses them."""
    servers = [one for one in respondents if isinstance(one, ServerRespondent)]
    if not servers or not ranks.current().leads:
        yield
        return
    for number, server in enumerate(servers):
        server.keep_in(top / _REPLIES / digest(run, number))
    yield
    shutil.rmtree(top / _REPLIES, ignore_errors=True)
