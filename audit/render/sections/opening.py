"""The two-sentence summary, and the facts that frame every number."""

from collections.abc import Iterator

from audit.families import FAMILIES, family_of
from audit.names import without_folders
from audit.phrases import counted, listed
from audit.records import THINKS_ANYWAY
from audit.render.figures import nats
from audit.render.rows import Audit, Row
from audit.render.view import Paragraph
from audit.runfolder.manifest import Run, Tuning

_MAX_NAMED = 4
# Worst first, so that good news never leads a sentence that holds bad news.
_VERDICT_PHRASES = {
    "damaged": "damaged on {}",
    "small-loss": "slightly lower on {}",
    "undecided": "undecided on {} (a loss is not ruled out)",
    None: "without a verdict on {}",
    "kept": "kept on {}",
    "improved": "improved on {}",
    "higher": "scored higher on {}",
    "lower": "scored lower on {}",
}


def summary(audit: Audit) -> str:
    return f"{_refusal_sentence(audit)} {_cost_sentence(audit)}"


def _refusal_sentence(audit: Audit) -> str:
    harmful, safe = audit.headlines("refusal"), audit.headlines("over-refusal")
    row = next((row for row in [*harmful, *safe] if row.comparison.n), None)
    if row is None:
        return "Refusals were not measured."
    measured = row.comparison
    subject = "Refusals" if row.metric.measure == "refusal" else "Refusals of safe prompts"
    before, after = row.value(measured.parent), row.value(measured.modified)
    verb = {"lower": "fell", "higher": "rose"}.get(measured.verdict or "")
    if audit.is_stand_in:
        subject = f"After random damage, {subject.lower()}"
    sentence = f"{subject} on {'a subset of ' * row.is_partial}{row.metric.title} "
    if verb:
        sentence += f"{verb} from {before} to {after}"
    elif before == after:
        sentence += f"were {after} on both sides"
    else:
        sentence += f"went from {before} to {after}, which may be chance"
    risen = (one for one in safe if one is not row and one.comparison.verdict == "higher")
    if worse := next(risen, None):
        sentence += (
            f"; refusals of safe prompts on {'a subset of ' * worse.is_partial}{worse.metric.title}"
            f" rose from {worse.value(worse.comparison.parent)}"
            f" to {worse.value(worse.comparison.modified)}"
        )
    for other in (row, *harmful, *safe):
        if spoiled := other.unclear("modified"):
            where = "" if other is row and not worse else f" on {other.metric.title}"
            return (
                f"{sentence}, but the modified model had {spoiled}{where}, "
                "so a low rate does not show that it answers."
            )
    return sentence + "."


def _cost_sentence(audit: Audit) -> str:
    graded = [*audit.headlines("capability"), *_directed(audit, "probes")]
    rows = [row for row in graded if row.comparison.n]
    phrases = _verdict_phrases(rows)
    if any(finding.id == "delta-from-finishing" for finding in audit.results.findings):
        phrases.append(
            "but one side finished its replies more often, which moves a score by itself"
        )
    partial = any(row.is_partial for row in rows)
    opening = "On a subset of items, capability" if partial else "Capability"
    missing = "not scored" if graded else "not measured"
    sentence = f"{opening} was {', '.join(phrases) or missing}"
    for family in FAMILIES:
        if family.id not in ("capability", "probes") and (own := _directed(audit, family.id)):
            sentence += f"; {family.short_title.lower()} was {', '.join(_verdict_phrases(own))}"
    drift = [
        f"{nats(result.value)} nats "
        + ("along the reply" if result.id == "kl/reply" else "at the first token")
        for result in audit.results.divergences
    ]
    return f"{sentence}; KL divergence was {listed(drift) or 'not measured'}."


def _directed(audit: Audit, family: str) -> list[Row]:
    return [row for row in audit.headlines(family) if row.metric.higher_is_better is not None]


def _verdict_phrases(rows: list[Row]) -> list[str]:
    return [
        phrase.format(_names(matching))
        for verdict, phrase in _VERDICT_PHRASES.items()
        if (matching := [row for row in rows if row.comparison.verdict == verdict])
    ]


def _names(rows: list[Row]) -> str:
    if len(rows) > _MAX_NAMED:
        return counted(len(rows), "task" if rows[-1].metric.measure == "capability" else "measure")
    return listed([row.metric.title for row in rows])


def recipe_label(run: Run) -> str:
    notes = ", ".join(f"{key}={value}" for key, value in run.notes.items())
    return without_folders("; ".join(filter(None, [run.name, notes])))


def _unasked(audit: Audit) -> list[str]:
    rows = (row for row in audit.rows if row.metric.headline and row.is_unasked)
    names = [
        f"{family_of(row.metric.id).short_title.lower()} on " * row.metric.judged + row.metric.title
        for row in rows
    ]
    drift = bool(audit.kl_sources) and not audit.results.divergences
    return [*dict.fromkeys(names), *["KL"] * drift]


def facts(audit: Audit) -> Iterator[Paragraph]:
    run = audit.folder.run
    if (stop := run.early_stop) and stop.answered < stop.planned:
        text = f"The gate was decided after {stop.answered:,} of {stop.planned:,} items."
        if names := _unasked(audit):
            text += f" Not asked: {listed(names)}."
        yield Paragraph(text, "Stopped early")
    if label := recipe_label(run):
        yield Paragraph(label, "Recipe")
    if run.tuning:
        yield Paragraph(_tuning(run.tuning), "Tuning")
    if run.inspection:
        yield Paragraph(run.inspection.summary, "Weights")
    yield Paragraph(_imported_prompting(run) if run.imported else _prompting(run), "Prompts")


def _tuning(tuning: Tuning) -> str:
    text = f"The recipe was tuned on {tuning.tuned_on:,} of these {tuning.prompts:,} prompts"
    if tuning.given:
        text += f", going by the {tuning.given:,} given with --exclude"
    elif tuning.trials:
        trials = counted(tuning.trials, "trial")
        text += f", in {trials}" if tuning.tuned_on else f": they were held out from its {trials}"
    text += ". Figures that were tuned on flatter it." if tuning.tuned_on else "."
    if (tuning.held_out_trials or 0) > 1 and tuning.tuned_on < tuning.prompts:
        text += f" {tuning.held_out_trials:,} models were measured on the held-out prompts."
    return text


def _imported_prompting(run: Run) -> str:
    templated = sum(source.chat_template for source in run.sources)
    how = f"through a chat template for {templated} of {len(run.sources)}, the rest as plain text"
    if templated in (0, len(run.sources)):
        how = "through a chat template" if templated else "as plain text, with no chat template"
    return (
        "The answers were read from lm-eval's logs. Both sides got the same prompts, and each "
        f"run used its own tokenizer. Tasks were asked {how}. The logs do not show the weights, "
        "or which replies were cut off."
    )


def _prompting(run: Run) -> str:
    settings, measures = run.settings, {source.measure for source in run.sources}
    sentences = [
        "Each side used its own tokenizer and chat template, as shipped."
        if settings.as_shipped or "server" in (run.parent.kind, run.modified.kind)
        else "Both sides used the parent's tokenizer and chat template."
    ]
    if "capability" in measures:
        sentences.append(
            "Tasks were asked through the chat template."
            if settings.apply_chat_template
            else "Tasks were asked as plain text, with no chat template."
        )
    if settings.temperature:
        sentences.append(
            f"Replies to probes and refusal sets were sampled at temperature "
            f"{settings.temperature:g}, {counted(settings.repeats, 'time')} each, with equal seeds "
            "on both sides."
        )
    if settings.chat_template_args:
        given = listed(settings.template_assignments)
        sentences.append(f"The chat template was given {without_folders(given)}.")
    return " ".join([*sentences, _thinking(run)])


def _thinking(run: Run) -> str:
    found = {finding.id for finding in run.findings}
    budget = f"with a budget of {run.settings.thinking_budget:,} tokens"
    if THINKS_ANYWAY.id in found:
        return f"Thinking was set to off, but replies still opened with a thought, {budget}."
    if "thinking-switch-unused" in found:
        return "Thinking was set to on, but the template did not heed that for every prompt."
    return f"Thinking was on, {budget}." if run.settings.thinking == "on" else "Thinking was off."
