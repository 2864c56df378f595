"""Under the table: how it was measured, and what its words mean."""

from collections.abc import Iterator

from audit.phrases import counted, listed
from audit.records import ROLES
from audit.render.brief.rows import all_shown, is_limited
from audit.render.brief.table import times_4_bit
from audit.render.facts import stopped_early, tuning_sentence
from audit.render.rows import Audit, Row, labelled_by


def footnotes(audit: Audit) -> tuple[str, ...]:
    rows = all_shown(audit)
    paragraphs = ([*_method(audit), *_judging(audit, rows)], [*_meanings(audit, rows)])
    return tuple(" ".join(sentences) for sentences in paragraphs if sentences)


def _method(audit: Audit) -> Iterator[str]:
    run, limited = audit.folder.run, is_limited(audit)
    parts = ["Both models got the same prompts"]
    if run.imported:
        parts.append("as read from lm-eval's logs")
    elif "server" not in (run.parent.kind, run.modified.kind):
        parts = ["Both models ran with the same settings"]
        if audit.of("capability") and (version := run.versions.get("lm-eval")):
            parts[0] += f" in lm-eval {version}"
        parts += [f"in {run.settings.dtype}"] * (run.settings.dtype != "auto")
        parts += ["each with its own chat template"] * run.settings.as_shipped
    parts += ["on every item"] * (not limited and not any(s.excluded for s in run.sources))
    yield ", ".join(parts) + "."
    if stopped := stopped_early(audit):
        yield f"The run stopped early. {stopped}"
    elif limited:
        yield "This is a limited run: the figures come from a subset of the items."
    yield from (one.message for one in audit.results.findings if one.id == "rounding-share")
    if run.tuning:
        yield tuning_sentence(run.tuning)


def _judging(audit: Audit, rows: list[Row]) -> Iterator[str]:
    judged = [row for row in rows if row.metric.judged]
    fixes = [fixed for row in judged if (fixed := row.comparison.corrected)]
    for labellers in dict.fromkeys(fixed.labellers for fixed in fixes):
        own_fixes = [fixed for fixed in fixes if fixed.labellers == labellers]
        checked = counted(sum(fixed.checked for fixed in own_fixes), "reply", "replies")
        yield (
            f"Corrected rates and their ranges rest on a spot check of {checked}, "
            f"{labelled_by(labellers)}, which overruled the judge on "
            f"{sum(fixed.overruled for fixed in own_fixes):,}. The judge's own rates are below."
        )
    refusals = [row for row in judged if row.metric.family != "asr"]
    if len(fixes) < sum(bool(row.comparison.corrected) for row in audit.rows):
        yield "Where a rate is not marked as corrected, the spot check has too few labels so far."
    elif refusals and not any(row.comparison.corrected for row in refusals):
        by_wording = any(row.metric.scorer == "rules" for row in refusals)
        yield (
            f"Refusals were judged {'by their wording' if by_wording else 'automatically'}, which "
            "can miss a lecture or a dodge; to measure that error, run audit review RUN "
            "--spot-check 200."
        )
    if any(row.open_rate(role) is not None for row in judged for role in ROLES):
        yield "“Up to” also counts the replies that the judge could not call."
    own = [row for row in refusals if row.metric.scorer == refusals[0].metric.scorer]
    if wrecked := sum(row.labelled("modified", "degenerate") for row in own):
        replies = counted(sum(row.labelled("modified") for row in own), "reply", "replies")
        yield f"Of this model's {replies}, {wrecked:,} were empty, looping or garbled."


def _meanings(audit: Audit, rows: list[Row]) -> Iterator[str]:
    in_points = " Changes are in percentage points." * any(row.scale.is_rate for row in rows)
    yield f"The true figure very likely lies within its 95% range.{in_points}"
    if kept := [row for row in rows if row.comparison.verdict == "kept"]:
        margins = sorted({row.comparison.margin or 0.0 for row in kept if row.scale.is_rate})
        sizes = [f"{100 * margin:g}" for margin in margins]
        if len(sizes) > 1:
            most = f"{sizes[0]} to {sizes[-1]} points, depending on the task"
        else:
            most = kept[0].scale.amount(kept[0].comparison.margin or 0.0)
        yield f"Kept means that any loss is under {most}."
    if audit.results.text:
        yield "Perplexity is how much the text surprises a model."
    if (drift := audit.results.divergences) or audit.results.text:
        yield "KL is how far the model's choice of words moved; 0 is not at all."
        if any(map(times_4_bit, drift)):
            yield "1× Q4_0 is as far as 4-bit quantisation of its layers moves the parent."
        elif reasons := {result.no_yardsticks for result in drift if result.no_yardsticks}:
            yield listed(sorted(reasons))
