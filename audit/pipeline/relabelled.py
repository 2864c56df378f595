"""What changed when a run was scored again by a later edition of one of its judges."""

from collections import Counter
from collections.abc import Iterator

from audit.judging.labelled import NOT_SCORED
from audit.runfolder import RunFolder


def label_changes(before: RunFolder, after: RunFolder) -> Iterator[str]:
    """One line for each such judge."""
    earlier = {judge.name: judge for judge in before.run.judges}
    for judge in after.run.judges:
        if not judge.supersedes(earlier.get(judge.name, judge)):
            continue
        old, new = (_labels(folder, judge.name) for folder in (before, after))
        moves = Counter((old[key], new[key]) for key in old if new.get(key, old[key]) != old[key])
        kinds = ", ".join(f"{n:,} from {was} to {now}" for (was, now), n in moves.most_common())
        yield (
            f"The judge '{judge.name}' has changed since this run was scored. "
            f"{moves.total():,} of {len(old):,} labels changed{f': {kinds}' if kinds else ''}."
        )


def _labels(folder: RunFolder, scorer: str) -> dict[tuple[str, str], str]:
    return {
        (score.item_id, score.role): score.label or NOT_SCORED
        for score in folder.scores
        if score.scorer == scorer
    }
