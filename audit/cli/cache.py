from typing import Annotated

import typer

from audit.cli.common import CacheDirOption, JsonOption, print_json


def command(
    prune: Annotated[
        bool, typer.Option("--prune", help="Drop the least recently used models, to the limit.")
    ] = False,
    max_gb: Annotated[
        float | None, typer.Option(min=0, max=1e9, help="Prune to this size instead.")
    ] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Drop all that no running audit is using.")
    ] = False,
    cache_dir: CacheDirOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show or prune the store of responses. Run folders are never touched."""
    from audit.cli.tables import print_table
    from audit.store.store import GB, Store

    store = Store(cache_dir)
    removed = []
    if clear or prune or max_gb is not None:
        removed = store.prune(0 if clear else store.limit if max_gb is None else int(max_gb * GB))
    caches = store.summaries()
    size = sum(cache.bytes for cache in caches)
    if as_json:
        models = [
            vars(cache) | {"last_used": cache.last_used.isoformat(timespec="seconds")}
            for cache in caches
        ]
        totals = {"bytes": size, "limit_bytes": store.limit, "removed": len(removed)}
        print_json({"path": str(store.root), **totals, "models": models})
        return
    if removed:
        freed = sum(cache.bytes for cache in removed)
        print(f"Removed the responses of {len(removed)} model(s), {freed / 1e6:,.1f} MB.")
    if caches:
        rows = [
            (
                cache.label,
                f"{cache.bytes / 1e6:,.1f} MB",
                "in use" if cache.in_use else f"{cache.last_used.astimezone():%Y-%m-%d %H:%M}",
            )
            for cache in caches
        ]
        print_table("Stored responses", ("Model", "Size", "Last used"), rows)
    print(f"{store.root}: {size / GB:.2f} GB of at most {store.limit / GB:g} GB.")
