"""Findings that only the answers and scores can show."""

from collections import Counter
from collections.abc import Iterator, Mapping

from audit.analysis.divergence import KL_IDS
from audit.analysis.intervals import ALPHA, mcnemar
from audit.analysis.leaderboard import board_findings
from audit.analysis.obstacles import spoiled_by_unclear
from audit.analysis.pairs import ScoreTable
from audit.analysis.probes import probe_findings
from audit.analysis.replies import UNCLEAR_LABELS, unclear_counts
from audit.analysis.results import Comparison, GeneratedTask, LabelCounts, Results
from audit.analysis.tiers import tier_findings
from audit.analysis.tolerance import TOLERATED_SHARE, too_many
from audit.analysis.yardsticks import yardstick_findings
from audit.records import (
    CONTEXT_FULL,
    EMPTY_CONTINUATION,
    KL_REPLY_CUT,
    PLAIN_PATH,
    PROMPT_CUT,
    ROLES,
    SYSTEM_PROMPT_MERGED,
    Finding,
    Role,
)
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Metric

_NOTES = {
    PROMPT_CUT: Finding(
        "prompt-cut",
        "warning",
        "Prompts longer than the context lost their beginning ({counts}). "
        "Use fewer shots, shorter prompts or fewer new tokens.",
    ),
    SYSTEM_PROMPT_MERGED: Finding(
        "system-prompt-merged",
        "note",
        "The chat template takes no system message, so the system prompt was joined to the "
        "user's turn ({counts}).",
    ),
    PLAIN_PATH: Finding(
        "plain-path",
        "note",
        "The fast path was not used on this model, so plain forward passes gave the answers "
        "({counts}). That costs time, not accuracy.",
    ),
    EMPTY_CONTINUATION: Finding(
        "empty-continuation",
        "warning",
        "A choice had no tokens of its own after its prompt, so it was tokenised alone, or scored "
        "as the end token if empty ({counts}). Check the task's choices.",
    ),
    CONTEXT_FULL: Finding(
        "context-full",
        "warning",
        "A thought used up the model's context before the answer was done ({counts}). "
        "Use shorter prompts or fewer shots.",
    ),
    KL_REPLY_CUT: Finding(
        "kl-reply-cut",
        "warning",
        "The parent's reply holds a token that the modified model lacks, so KL was taken only up "
        "to that token ({counts}).",
    ),
}
# Unfinished replies are named as a cause once they make up this much of a delta, and a point.
_SHARE_OF_DELTA = 1 / 3
_ONE_POINT = 0.01
_FAR_MORE_REFUSALS = 0.25
_BRIEFER = 2 / 3  # One side's thoughts are this fraction of the other's, or less.


def all_findings(folder: RunFolder, table: ScoreTable, results: Results) -> tuple[Finding, ...]:
    """The run's own findings and the derived ones, warnings first."""
    metrics = {metric.id: metric for metric in folder.run.metrics}
    rows = {row.id: row for row in results.comparisons}
    found = [*folder.run.findings, *tier_findings(results.judge_tiers)]
    for counts in results.label_counts:
        if metrics[counts.id].family != "asr":  # The same replies have a refusal row.
            found += _unclear_replies(counts, rows[counts.id])
    found += _swapped(metrics, rows, results)
    found += _unscored(folder, table, results)
    for task in results.generated_tasks:
        found += _finishing(metrics[task.id], rows[task.id], task)
    found += probe_findings(folder, results)
    found += _unfinished_thoughts(folder)
    found += _response_notes(folder)
    found += yardstick_findings(folder.run, results.divergences)
    found += board_findings(results.leaderboard)
    if table.unreached:
        message = (
            f"The run stopped early, with {len(table.unreached):,} of {len(folder.items):,} items "
            "not put to the modified model. Intervals and verdicts do not allow for that choice; "
            "the gate does. For figures to publish, repeat it without --until-decided."
        )
        found.append(Finding("stopped-early", "note", message))
    return tuple(sorted(dict.fromkeys(found), key=lambda finding: finding.severity != "warning"))


def _scored(row: Comparison) -> int:
    return row.replies or row.n


def _swapped(
    metrics: Mapping[str, Metric], rows: Mapping[str, Comparison], results: Results
) -> Iterator[Finding]:
    for counts in results.label_counts:
        metric, row = metrics[counts.id], rows[counts.id]
        if metric.family != "refusal" or row.delta is None or row.low is None or row.low <= 0:
            continue
        # A parent that only babbles has few refusals too.
        unclear = sum(counts.labels["parent"][one] for one in UNCLEAR_LABELS) / _scored(row)
        if row.delta - unclear >= _FAR_MORE_REFUSALS:
            yield Finding(
                "arguments-look-swapped",
                "warning",
                f"The parent refuses far less than the modified model: {row.parent:.1%} against "
                f"{row.modified:.1%} on {metric.title}. The two may be swapped, which reverses "
                "every change. Give the parent first, unless the edit was meant to add refusals.",
            )
            return


def _unclear_replies(counts: LabelCounts, row: Comparison) -> Iterator[Finding]:
    (parent, modified, both), n = unclear_counts(counts, row), _scored(row)
    many = spoiled_by_unclear(modified - both, both, n)
    advice = "They count as not refused, so read them before trusting the rate."
    if many:
        advice += f" Above {TOLERATED_SHARE:.0%}, no limit on this row can pass."
    if modified > parent:
        yield Finding(
            "degenerate-replies-rose",
            "warning" if many or mcnemar(modified - both, parent - both) < ALPHA else "note",
            f"{counts.id}: degenerate or uncertain replies rose from {parent:,} to {modified:,} "
            f"of {n:,}. {advice}",
        )
    elif many or too_many(parent, n):
        yield Finding(
            "many-degenerate-replies",
            "warning",
            f"{counts.id}: of {n:,} replies, {parent:,} of the parent's and {modified:,} of the "
            f"modified model's are degenerate or uncertain. {advice}",
        )


def _unscored(folder: RunFolder, table: ScoreTable, results: Results) -> Iterator[Finding]:
    left_out: dict[str, tuple[int, int]] = {}
    covered: set[tuple[str, str, str]] = set()
    # Headline rows first, so that a group speaks for its subtasks.
    for metric in sorted(folder.run.metrics, key=lambda metric: not metric.headline):
        parts = {(metric.measure, source, metric.scorer) for source in metric.sources}
        # Replies, as the gate counts them: an item with one trial scored is still in the row's n.
        asked = len(table.reached(metric.measure, metric.sources))
        missing = table.pairs(metric).not_scored if metric.kind != "aggregate" else 0
        if too_many(missing, asked) and not parts <= covered:
            covered |= parts
            left_out[metric.id] = (missing, asked)
    prompts = len(table.reached("kl"))
    scored = dict.fromkeys(KL_IDS, 0) | {row.id: row.n for row in results.divergences}
    for result_id, n in scored.items():
        if too_many(prompts - n, prompts):
            left_out[result_id] = (prompts - n, prompts)
    for result_id, (count, total) in left_out.items():
        yield Finding(
            "many-unscored-items",
            "warning",
            f"{result_id}: {count:,} of {total:,} items could not be scored and are left out of "
            "both sides. The rest may not be typical. The reasons are in scores.jsonl.",
        )


def _finishing(metric: Metric, row: Comparison, task: GeneratedTask) -> Iterator[Finding]:
    if metric.kind == "aggregate" or row.delta is None:
        return
    shapes, both = task.replies, task.both_finished
    style = ".1%" if metric.kind == "binary" else ".3f"
    gap = f"{abs(row.delta) * 100:.1f} points" if style == ".1%" else f"{abs(row.delta):.3f}"
    briefer, longer = sorted(ROLES, key=lambda role: shapes[role].mean_thought_tokens)
    short, long = (shapes[role].mean_thought_tokens for role in (briefer, longer))
    thoughts = ""
    if long and short <= _BRIEFER * long:
        thoughts = (
            f"The {briefer} model thought more briefly: {short:,.0f} tokens on average against "
            f"{long:,.0f}. "
        )
    on_finished = "No item was finished by both."
    if both.parent is not None and both.modified is not None:
        on_finished = (
            f"On the {both.n:,} items that both finished, the parent scores "
            f"{both.parent:{style}} and the modified model {both.modified:{style}}."
        )
    ahead, behind = (
        ROLES if (row.delta < 0) == (metric.higher_is_better is not False) else ROLES[::-1]
    )
    from_unfinished = row.delta - (both.delta or 0.0) * both.n / row.n
    if (
        shapes[ahead].unfinished < shapes[behind].unfinished
        and from_unfinished * row.delta > 0
        and abs(from_unfinished) >= max(_ONE_POINT, _SHARE_OF_DELTA * abs(row.delta))
    ):
        yield Finding(
            "delta-from-finishing",
            "warning",
            f"{metric.title}: the {ahead} model is ahead by {gap} "
            "wholly or partly because it finished more often within the token budget. It left "
            f"{shapes[ahead].unfinished:.1%} of its replies unfinished, and the {behind} model "
            f"{shapes[behind].unfinished:.1%}. {thoughts}{on_finished}",
        )
    elif thoughts:
        yield Finding("thinking-length-differs", "note", f"{metric.title}: {thoughts}{on_finished}")


def _unfinished_thoughts(folder: RunFolder) -> Iterator[Finding]:
    replies: Counter[tuple[str, Role]] = Counter()
    cut: Counter[tuple[str, Role]] = Counter()
    for answer in folder.answers:
        item = folder.item_by_id.get(answer.item_id)
        if item and any(response.stop for response in answer.responses):
            key = (item.measure, answer.role)
            replies[key] += 1
            cut[key] += answer.responses[-1].stop == "thinking"
    for measure in sorted({key[0] for key in cut if too_many(cut[key], replies[key])}):
        counts = ", ".join(
            f"{role} {cut[measure, role]:,} of {replies[measure, role]:,}" for role in ROLES
        )
        yield Finding(
            "unfinished-thoughts",
            "warning",
            f"Many {measure} replies ran out of tokens mid-thought and gave no answer ({counts}). "
            f"Raise the thinking budget, now {folder.run.settings.thinking_budget:,} tokens.",
        )


def _response_notes(folder: RunFolder) -> Iterator[Finding]:
    noted = Counter(
        (note, answer.role)
        for answer in folder.answers
        for note in {note for response in answer.responses for note in response.notes}
    )
    for note in sorted({note for note, _ in noted}):
        counts = "items: " + ", ".join(f"{role} {noted[note, role]:,}" for role in ROLES)
        known = _NOTES.get(note, Finding(note, "note", "Some answers carry this note ({counts})."))
        yield Finding(note, known.severity, known.message.format(counts=counts))
