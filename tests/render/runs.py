"""Planted runs as the renderers take them."""

from dataclasses import replace

from audit.analysis.compare import analyse
from audit.render.card import full_card_markdown
from audit.render.rows import Audit
from audit.runfolder import RunFolder
from tests.planted import kl, labels, planted, refusals


def audit_of(folder):
    return Audit(folder, analyse(folder))


def card_of(*parts, **run):
    return full_card_markdown(audit_of(planted(*parts, **run)))


def full_card(path):
    return full_card_markdown(audit_of(RunFolder.read(path)))


def with_sources(part, **fields):
    return replace(part, sources=[source.model_copy(update=fields) for source in part.sources])


def recipe(drift, *parts, **modified):
    replies = labels(compliance=100 - sum(modified.values()), **modified)
    harmful = refusals("advbench", labels(refusal=100), replies)
    folder = planted(harmful, kl([drift * 0.5, drift, drift * 1.5] * 4), *parts)
    return folder, analyse(folder)
