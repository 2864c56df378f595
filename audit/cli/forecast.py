"""Prints what a dry run found."""

from typing import Annotated, Any

import typer
from rich.filesize import decimal

from audit.cli.common import print_json
from audit.cli.terminal import clock

DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Check everything and say what it will cost. No run.")
]


def print_forecast(forecast: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        print_json(forecast)
        return

    from audit.cli.tables import print_table
    from audit.render.terminal import Screen

    headers = ("Measure", "Items", "Tokens a side", "Requests stored", "Time")
    print_table("Dry run", headers, map(_row, forecast["measures"]))
    Screen().say("\n".join(["", *_totals(forecast)]))


def _row(measure: dict[str, Any]) -> list[str]:
    seconds = [side["seconds"] for side in measure["sides"] if side["seconds"] is not None]
    return [
        measure["title"],
        f"{measure['items']:,}",
        "unknown" if measure["tokens"] is None else f"{measure['tokens']:,}",
        f"{measure['stored']:,} of {measure['requests']:,}",
        clock(sum(seconds)) if seconds else "unknown",
    ]


def _totals(forecast: dict[str, Any]) -> list[str]:
    estimate, memory = forecast["estimate"], forecast["memory"]
    fetched = ", ".join(f"{one['name']} ({decimal(one['bytes'])})" for one in forecast["downloads"])
    lines = [f"Downloads: {fetched and f'fetched {fetched} just now; '}none is left for the run."]
    lines += [
        f"Disk for {disk['holds']}: up to {decimal(disk['needed_bytes'])}, of "
        f"{decimal(disk['free_bytes'])} free at {disk['path']}."
        for disk in forecast["disk"]
    ]
    if memory["weights_bytes"]:
        peak = memory["peak_bytes"]
        lines.append(
            f"Memory on {memory['device']}: {decimal(memory['weights_bytes'])} of weights at a time"
            + (f"; {decimal(peak)} at the peak of the timed batches." if peak else ".")
        )
    parts = ", ".join(
        f"{name.replace('_', ' ')} {clock(seconds)}"
        for name, seconds in estimate["parts"].items()
        if round(seconds)
    )
    bound = "at most about" if estimate["may_stop_early"] else "about"
    lines.append(f"Time: {bound} {clock(estimate['seconds'])}{parts and f' ({parts})'}.")
    lines += [f"Left out of that time: {what}." for what in estimate["left_out"]]
    return [*lines, "No run was written."]
