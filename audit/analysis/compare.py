"""From a run folder to its results."""

from audit.analysis.corrections import corrections
from audit.analysis.cost import costs
from audit.analysis.divergence import KL_IDS, divergence
from audit.analysis.drift_groups import drift_groups
from audit.analysis.findings import all_findings
from audit.analysis.leaderboard import board_scores
from audit.analysis.pairs import ScoreTable
from audit.analysis.panel import judge_agreement
from audit.analysis.people.summary import review_results
from audit.analysis.probes import probe_breakdown
from audit.analysis.raw_text import text_result
from audit.analysis.replies import flip_noise, generated_task, label_counts
from audit.analysis.results import Results
from audit.analysis.tiers import tier_accounts
from audit.analysis.verdicts import comparisons
from audit.runfolder import RunFolder


def analyse(folder: RunFolder, *, first_rules: bool = False) -> Results:
    """Every figure of a run. The same folder always gives the same results."""
    table = ScoreTable.of(folder)
    paired = [table.pairs(metric) for metric in folder.run.metrics]
    judged = [pairs for pairs in paired if pairs.metric.judged]
    tasks = [p for p in paired if p.metric.measure == "capability" and p.metric.headline]
    fixed = corrections(folder, table, judged)
    rows = tuple(
        row.model_copy(update={"corrected": fixed[row.id]}) if row.id in fixed else row
        for row in comparisons(table, paired, first_rules=first_rules)
    )
    drifts = (divergence(table, result_id, folder.run.no_yardsticks) for result_id in KL_IDS)
    results = Results(
        comparisons=rows,
        leaderboard=board_scores(folder.run, table, rows),
        divergences=tuple(filter(None, drifts)),
        drift_groups=tuple(drift_groups(table)),
        text=text_result(folder.run, rows),
        label_counts=tuple(label_counts(folder, table, pairs) for pairs in judged),
        generated_tasks=tuple(filter(None, (generated_task(folder, table, p) for p in tasks))),
        probes=tuple(
            probe_breakdown(folder, table, p) for p in paired if p.metric.measure == "probes"
        ),
        cost=costs(folder, paired),
        review=review_results(folder, table),
        judge_agreement=tuple(judge_agreement(table, folder.run.metrics)),
        judge_tiers=tuple(tier_accounts(table, judged)),
        flip_noise=tuple(filter(None, (flip_noise(table, pairs.metric) for pairs in paired))),
    )
    return results.model_copy(update={"findings": all_findings(folder, table, results)})
