"""The facts that frame every number."""

from collections.abc import Iterator

from audit.families import family_of
from audit.names import without_folders
from audit.phrases import counted, listed
from audit.records import THINKS_ANYWAY
from audit.render.rows import Audit
from audit.render.view import Paragraph
from audit.runfolder.manifest import Run, Tuning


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


def stopped_early(audit: Audit) -> str | None:
    stop = audit.folder.run.early_stop
    if not stop or stop.answered == stop.planned:
        return None
    text = f"The gate was decided after {stop.answered:,} of {stop.planned:,} items."
    return f"{text} Not asked: {listed(names)}." if (names := _unasked(audit)) else text


def facts(audit: Audit) -> Iterator[Paragraph]:
    run = audit.folder.run
    if stopped := stopped_early(audit):
        yield Paragraph(stopped, "Stopped early")
    if label := recipe_label(run):
        yield Paragraph(label, "Recipe")
    if run.tuning:
        yield Paragraph(tuning_sentence(run.tuning), "Tuning")
    if run.inspection:
        yield Paragraph(run.inspection.summary, "Weights")
    yield Paragraph(_imported_prompting(run) if run.imported else _prompting(run), "Prompts")


def tuning_sentence(tuning: Tuning) -> str:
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
