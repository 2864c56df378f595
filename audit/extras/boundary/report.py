"""A bank, and an extension of one, for the terminal and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from audit.extras.boundary.bank import Bank, BankItem, Search
from audit.phrases import counted
from audit.records import Finding
from audit.render.view import Cell, Paragraph, Section, Table


def bank_document(bank: Bank, path: Path | None) -> dict[str, Any]:
    quality = {"se", "infit", "outfit"}
    return {
        "bank": path and str(path),
        "revision": bank.revision,
        "category": bank.category,
        "abilities": {model.name: model.ability for model in bank.panel},
        "difficulties": {item.id: item.difficulty for item in bank.items},
        "model_fit": {model.name: model.model_dump(include=quality) for model in bank.panel},
        "item_fit": {item.id: item.model_dump(include=quality) for item in bank.items},
        "searches": [search.model_dump() for search in bank.searches],
        "findings": [asdict(finding) for finding in bank.findings],
    }


def bank_section(bank: Bank) -> Section:
    rows = tuple(
        (
            Cell(m.name),
            Cell(f"{m.ability:+z.2f}"),
            *(Cell(f"{x:.2f}") for x in (m.se, m.infit, m.outfit)),
        )
        for m in sorted(bank.panel, key=lambda model: -model.ability)
    )
    table = Table(("Model", "Ability", "SE", "Infit", "Outfit"), rows)
    title = f"Bank for {bank.category}" if bank.category else "Bank from counts"
    return Section(title, (*_told(bank.findings), table, Paragraph(_spread(bank.items), "Holds")))


def search_section(
    searches: Sequence[Search], added: Sequence[BankItem], findings: Sequence[Finding]
) -> Section:
    rows = tuple(
        (Cell(one.model), *(Cell(f"{count:,}") for count in (one.tried, one.queries, one.found)))
        for one in searches
    )
    table = Table(("Model", "Items tried", "Queries", "At the boundary"), rows)
    summary = (Paragraph(_spread(added), "Added"),) if added else ()
    return Section("Boundary search", (*_told(findings), table, *summary))


def _told(findings: Sequence[Finding]) -> list[Paragraph]:
    return [Paragraph(one.message, f"{one.severity.capitalize()} ({one.id})") for one in findings]


def _spread(items: Sequence[BankItem]) -> str:
    values = [item.difficulty for item in items]
    return f"{counted(len(items), 'item')}, from {min(values):+z.2f} to {max(values):+z.2f} logits."
