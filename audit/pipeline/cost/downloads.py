"""A dry run fetches the models first, so that it can give their size and set their time apart."""

from collections.abc import Iterable
from contextlib import suppress

from audit.backends.address import is_server
from audit.checkpoints.locate import download_size, locate
from audit.checkpoints.wording import Fault
from audit.progress import Progress


def fetch_models(specs: Iterable[str], *, with_code: bool, progress: Progress) -> dict[str, int]:
    """The bytes of each model that was not in the cache."""
    fetched = {}
    for spec in (spec for spec in specs if not is_server(spec)):
        with suppress(Fault, OSError):  # Opening the model reports it, and names the side.
            if size := download_size(spec, with_code=with_code):
                locate(spec, with_code=with_code, progress=progress)
                fetched[spec] = size
    return fetched
