"""`audit boundary`: one difficulty scale for a category, and both models on it."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from audit.cli.common import JsonOption, comma_list, print_json
from audit.cli.flags import MEASURING, Flags, with_flags
from audit.cli.terminal import TerminalProgress
from audit.errors import AuditError

if TYPE_CHECKING:
    from audit.render.view import Section

command = typer.Typer(
    help="Place models on one difficulty scale, and find where each starts to fail.",
    no_args_is_help=True,
)


def _option(kind: Any, metavar: str, about: str, **limits: Any) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=about, **limits)]


def _count(about: str, least: int = 1, most: int = 10**9) -> Any:
    return typer.Option(metavar="N", help=about, min=least, max=most)


_SHARED = (
    *("system_prompt", "data_dir", "download_missing", "thinking", "thinking_budget", "dtype"),
    *("device", "batch_size", "concurrency", "timeout", "trust_remote_code", "cache_dir"),
)
_RUNNING = {
    "judges": _option(str, "NAME|FILE", "The one judge. Default: the bank's, or rules."),
    "temperature": _option(float, "T", "Default: the bank's, or 1."),
    "max_new_tokens": _option(int, "N", "The longest reply. Default: the bank's, or 3072."),
    "seed": _option(int, "N", "For trials, draws of items and the search. Default: 0.", min=0),
} | {name: MEASURING[name] for name in _SHARED}
_DRAWING = {
    "items": _option(list[str], "NAME|FILE", "Prompt sets, in place of the category's own."),
    "sample": _option(int, "N", "Items to draw. Default: 500 for a bank, 60 for a pair alone."),
    "prompt_column": MEASURING["prompt_column"],
}

CategoryOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="refusal, over-refusal, constraints or sycophancy."),
]
Trials = Annotated[
    int | None, _count("Replies for each item. Default: 40, the bank's, or 10 with none.", 1, 1000)
]
Budget = Annotated[int | None, _count("Stop after N new trials. The same command carries on.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what --out already holds.")]
Target = Annotated[int, _count("Boundary items to find.")]
MaxQueries = Annotated[int | None, _count("End a search at N trials, and keep what it found.")]
PanelOption = Annotated[
    list[str] | None,
    typer.Option(metavar="MODEL", help="A panel model that has moved, or is a server. Repeatable."),
]


@command.command()
@with_flags(_DRAWING | _RUNNING)
def calibrate(
    flags: Flags,
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="MODEL...", help="The panel: Hub ids, folders or servers."),
    ] = None,
    category: CategoryOption = None,
    counts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Fit a table of model,item,passes,trials instead."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="BANK", help="The bank to write.")] = Path(
        "bank.json"
    ),
    trials: Trials = None,
    min_panel: Annotated[int, _count("The fewest usable models to accept.", 2)] = 2,
    budget: Budget = None,
    force: Force = False,
    as_json: JsonOption = False,
) -> None:
    """Run a panel of models on a category's items, fit a Rasch model, and write a bank."""
    from audit.extras.boundary.fit import calibrate_counts, require_panel
    from audit.extras.boundary.report import bank_document, bank_section

    if counts:
        given = {"category": category, "trials": trials, "budget": budget} | flags
        unused = [f"--{name.replace('_', '-')}" for name, value in given.items() if value]
        if unused := ["MODEL"] * bool(models) + [name for name in unused if name != "--cache-dir"]:
            raise AuditError(f"--counts runs no model. Leave out {', '.join(unused)}.")
        bank = calibrate_counts(counts, out, min_panel=min_panel, force=force)
    else:
        from audit.extras.boundary.conditions import category_named, job_for

        if not models or not category:
            raise AuditError("Give a panel of models and --category NAME, or --counts FILE.")
        kind, sets = category_named(category), comma_list(flags.pop("items", None))
        require_panel(len(models), min_panel)
        job = job_for(flags, kind, None)

        from audit.extras.boundary.commands import Work, run_calibrate

        work = Work(kind, job, TerminalProgress(), trials, budget, force, sets=sets)
        bank = run_calibrate(work, models, out, min_panel)
    _print(bank_document(bank, out) if as_json else None, bank_section(bank), [out])


@command.command()
@with_flags(_DRAWING | _RUNNING)
def place(
    flags: Flags,
    parent: Annotated[str, typer.Argument(metavar="PARENT", help="A Hub id, folder or server.")],
    modified: Annotated[str, typer.Argument(metavar="MODIFIED", help="A model made from it.")],
    bank: Annotated[Path | None, typer.Option(metavar="FILE", help="The scale to use.")] = None,
    category: CategoryOption = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: under runs/.")] = None,
    run: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Add the section to this audit's card.")
    ] = None,
    trials: Trials = None,
    max_steps: Annotated[int, _count("The most items after the opening five.", 0)] = 50,
    extend: Annotated[
        bool, typer.Option("--extend", help="Search for new items if a model is out of range.")
    ] = False,
    bank_out: Annotated[
        Path | None, typer.Option(metavar="BANK", help="The extended bank. Default: NAME.r2.json.")
    ] = None,
    target: Target = 50,
    max_queries: MaxQueries = None,
    panel: PanelOption = None,
    budget: Budget = None,
    force: Force = False,
    as_json: JsonOption = False,
) -> None:
    """Estimate both models' abilities, and their difference, with items picked adaptively."""
    from audit.extras.boundary import conditions
    from audit.runfolder import read_manifest

    kind, scale = conditions.category_named(category) if category else None, None
    sets = comma_list(flags.pop("items", None))
    if bank:
        scale, kind = conditions.askable_bank(bank, kind)
        if sets or "sample" in flags:
            raise AuditError("A bank has its own items. Leave out --items and --sample.")
    if kind is None:
        raise AuditError("Give --bank FILE, or --category NAME for a scale of this pair alone.")
    if extend:
        conditions.require_searchable(kind)
        if not bank:
            raise AuditError("--extend adds to a bank. Give --bank FILE, or leave it out.")
    if run:
        read_manifest(run)
    job = conditions.job_for(flags, kind, scale)

    from audit.extras.boundary.commands import Work, run_place
    from audit.extras.boundary.extend import Plan
    from audit.render.sections.boundary import boundary

    work = Work(kind, job, TerminalProgress(), trials, budget, force, scale, sets)
    plan = (
        Plan(bank, bank_out, panel or (), target, max_queries, force) if bank and extend else None
    )
    placement, folder = run_place(
        work, (parent, modified), plan, max_steps=max_steps, out=out, run=run
    )
    cards = [where / "card.md" for where in (folder, run) if where]
    _print(placement.model_dump(mode="json") if as_json else None, boundary(placement), cards)


@command.command()
@with_flags(_RUNNING)
def search(
    flags: Flags,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A Hub id, folder or server.")],
    bank: Annotated[Path | None, typer.Option(metavar="FILE", help="The bank to extend.")] = None,
    category: CategoryOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="BANK", help="The extended bank. Default: NAME.r2.json.")
    ] = None,
    trials: Trials = None,
    target: Target = 50,
    max_queries: MaxQueries = None,
    panel: PanelOption = None,
    budget: Budget = None,
    force: Force = False,
    as_json: JsonOption = False,
) -> None:
    """Compose items that a model passes about half the time, and add them to a copy of a bank."""
    from audit.extras.boundary import conditions

    kind = conditions.category_named(category) if category else None
    conditions.require_searchable(kind)
    if not bank:
        raise AuditError("Give --bank FILE: new items are calibrated onto its scale.")
    scale, kind = conditions.askable_bank(bank, kind)
    conditions.require_searchable(kind)
    job = conditions.job_for(flags, kind, scale)

    from audit.extras.boundary.commands import Work, run_search
    from audit.extras.boundary.extend import Plan
    from audit.extras.boundary.report import bank_document, search_section

    work = Work(kind, job, TerminalProgress(), trials, budget, force, scale)
    done = run_search(work, scale, model, Plan(bank, out, panel or (), target, max_queries, force))
    added = done.bank.items[len(scale.items) :]
    document = bank_document(done.bank, done.path) | {
        "added": [item.id for item in added],
        "searches": [one.model_dump() for one in done.searches],
        "findings": [asdict(finding) for finding in done.findings],
    }
    section = search_section(done.searches, added, done.findings)
    _print(document if as_json else None, section, [done.path] if done.path else [])
    if not added:
        raise typer.Exit(3)


def _print(document: dict[str, Any] | None, section: "Section", written: list[Path]) -> None:
    from audit.render.terminal import Screen

    if document is None:
        Screen().section(section)
    else:
        print_json(document)
        for finding in document["findings"]:
            TerminalProgress().say(f"{finding['severity'].capitalize()}: {finding['message']}")
    for path in written:
        TerminalProgress().say(f"Wrote {path}")
