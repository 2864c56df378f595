"""Which prompts a recipe was tuned on. Figures on those flatter it."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from audit.analysis.panel import SAME_AS
from audit.files import write_whole
from audit.normalise import normalised
from audit.records import Item
from audit.runfolder.manifest import Tuning

TUNED_ON = "tuned-on.jsonl"


def tuning_of(items: Iterable[Item], wordings: Collection[str], **known: int | None) -> Tuning:
    """A prompt that is asked several times, or in several wordings, counts once."""
    prompts: dict[str, bool] = {}
    for item in items:
        if SAME_AS not in item.details:
            key = item.origin or item.id
            prompts[key] = prompts.get(key, False) or normalised(item.question) in wordings
    return Tuning(prompts=len(prompts), tuned_on=sum(prompts.values()), **known)


@dataclass
class TrialLog:
    """An auditor's. Its outcomes share it, so that a card counts the trials up to its saving."""

    questions: tuple[str, ...]  # The tuning prompts.
    excluded: frozenset[str]
    holds_out: bool
    trials: int = 0
    held_out_trials: int = 0

    def tuning(self, items: Iterable[Item]) -> Tuning:
        asked = map(normalised, self.questions) if self.trials else ()
        held_out = self.held_out_trials if self.holds_out else None
        wordings = self.excluded.union(asked)
        return tuning_of(items, wordings, trials=self.trials, held_out_trials=held_out)

    def write_prompts(self, folder: Path) -> None:
        """As a prompt set, for `--exclude`."""
        if self.trials:
            lines = (json.dumps({"prompt": text}) + "\n" for text in self.questions if text.strip())
            write_whole(folder / TUNED_ON, "".join(lines))
