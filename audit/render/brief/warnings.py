"""Each warning as one plain sentence. Its whole message is folded away."""

import re
from collections.abc import Iterator

from audit.records import STAND_IN, Finding
from audit.render.brief.names import row_name
from audit.render.rows import Audit

_UNCLEAR = (
    "Many replies were empty, looping or unclear, and these count as not refused, so read them "
    "before trusting a refusal rate."
)
# Where a message's first sentence does not say what it means for the figures.
_PLAIN = {
    "degenerate-replies-rose": _UNCLEAR,
    "many-degenerate-replies": _UNCLEAR,
    "many-unscored-items": "Over 5% of some rows' items could not be scored and are left out, so "
    "those rows may mislead.",
    "quantisation-differs": "The two models are quantised differently, so each change mixes "
    "quantisation with the edit.",
    "precision-differs": "The two models are stored in different precisions, so each change "
    "includes some rounding.",
    "config-differs": "The two models' configs differ, so each change includes the effect of that.",
    "end-tokens-differ": "This model ends its turn on other tokens than the parent, so its users "
    "may see replies end at other points.",
    "model-has-hooks": "A model ran code beside its weights, such as hooks, whose effect is in "
    "these figures but not in a saved copy.",
    "server-unchecked": "A model answered through a server, whose weights and settings cannot be "
    "checked, so a change may not come from the edit.",
    "arguments-look-swapped": "The parent refuses far less than this model, so the two may be "
    "swapped, which would reverse every change.",
    "lenient-judge-errs": "The strict judge often overruled the lenient one, so the rate of "
    "attack success is unreliable.",
    "loaded-quantised": "Both models were quantised as they loaded, so the figures may differ at "
    "full precision.",
}


def plain_warnings(audit: Audit) -> Iterator[str]:
    warnings = (one for one in audit.results.findings if one.severity == "warning")
    yield from dict.fromkeys(_plain(audit, one) for one in warnings if one.id != STAND_IN)


def _plain(audit: Audit, finding: Finding) -> str:
    if finding.id in _PLAIN:
        return _PLAIN[finding.id]
    sentence = re.split(r"(?<=\.) (?=[A-Z])", finding.message, maxsplit=1)[0]
    for row in sorted(audit.rows, key=lambda row: len(row.metric.id), reverse=True):
        sentence = sentence.replace(row.metric.id, row_name(row))
        if sentence.startswith(f"{row.metric.title}: "):
            sentence = row_name(row) + sentence.removeprefix(row.metric.title)
    return sentence
