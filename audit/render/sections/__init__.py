"""Builds the view of an audit. A family with no section here gets a plain table."""

from collections.abc import Iterator

from audit.records import STAND_IN
from audit.render.brief import build_brief
from audit.render.facts import facts
from audit.render.rows import Audit
from audit.render.sections.boundary import boundary
from audit.render.sections.capability import capability
from audit.render.sections.cost import cost
from audit.render.sections.divergence import divergence
from audit.render.sections.drift_groups import where_it_drifts
from audit.render.sections.leaderboard import board_blocks
from audit.render.sections.panel import attack_success, judges
from audit.render.sections.people import people
from audit.render.sections.plain import plain_section
from audit.render.sections.probes import probes
from audit.render.sections.provenance import provenance
from audit.render.sections.raw_text import raw_text
from audit.render.sections.refusals import over_refusal, refusals
from audit.render.sections.spot_check import corrected_rates
from audit.render.view import Section, View

_OWN_SECTIONS = {
    "capability": capability,
    "kl": divergence,
    "kl-groups": where_it_drifts,
    "text": raw_text,
    "refusal": refusals,
    "asr": attack_success,
    "over-refusal": over_refusal,
    "corrected": corrected_rates,
    "judges": judges,
    "probes": probes,
}


def build_view(audit: Audit) -> View:
    run, findings = audit.folder.run, audit.results.findings
    others = [finding for finding in findings if finding.id != STAND_IN]
    families = dict.fromkeys(row.metric.family for row in audit.rows if not row.is_unasked)
    return View(
        title=f"{run.modified.name} against {run.parent.name}",
        banner=next((finding.message for finding in findings if finding.id == STAND_IN), None),
        findings=tuple(sorted(others, key=lambda finding: finding.severity != "warning")),
        brief=build_brief(audit),
        facts=tuple(facts(audit)),
        sections=(
            *filter(None, (section(audit) for section in _OWN_SECTIONS.values())),
            *(plain_section(audit, family) for family in families if family not in _OWN_SECTIONS),
            *filter(None, (people(audit), cost(audit))),
            *map(boundary, audit.folder.placements),
        ),
        additions=tuple(filter(None, _additions(audit))),
        provenance=provenance(run),
    )


def _additions(audit: Audit) -> Iterator[Section | None]:
    if blocks := tuple(board_blocks(audit)):
        yield Section("Leaderboard scores", blocks)
    yield from (corrected_rates(audit), judges(audit))
    yield from (people(audit), cost(audit) if audit.folder.run.prices else None)
    yield from map(boundary, audit.folder.placements)
