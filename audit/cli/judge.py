"""`audit judge`: score a run's stored replies again."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from audit.cli.common import JsonOption, RunArgument, print_json
from audit.cli.flags import MEASURING, Flags, with_flags
from audit.cli.terminal import TerminalProgress

if TYPE_CHECKING:
    from audit.judging import Judge
    from audit.pipeline.job import Job
    from audit.store import Store

_DATA_FLAGS = ("data_dir", "download_missing")
_MODEL_FLAGS = ("dtype", "device", "batch_size", "concurrency", "timeout", "trust_remote_code")
JUDGING = {name: MEASURING[name] for name in ("judges", *_DATA_FLAGS, *_MODEL_FLAGS, "cache_dir")}
_OPINION = {name: MEASURING[name] for name in ("second_opinion", "spot_check")}


@contextmanager
def judging(flags: Flags) -> "Iterator[tuple[list[Judge], Job, Store]]":
    from audit.judging import load_judges
    from audit.pipeline.job import make_job
    from audit.store import Store

    job = make_job(flags)
    with Store(job.options.cache_dir) as store:
        places = job.options.data_dir, store.downloads, job.options.download_missing
        rescores = "judges" in flags or job.options.second_opinion is None
        yield load_judges(job.settings.judges, *places) if rescores else [], job, store


@with_flags(JUDGING | _OPINION)
def command(flags: Flags, run: RunArgument, as_json: JsonOption = False) -> None:
    """Score a run's stored replies with other judges, or get a second opinion on some."""
    from audit.pipeline.judges import judge_run
    from audit.render.terminal import print_results

    with judging(flags) as panel:
        folder, results = judge_run(run, *panel, TerminalProgress())
    if as_json:
        print_json(results.model_dump(mode="json"))
    else:
        print_results(folder, results)
