"""What the measures of a run share: its prompt sets, judges and reply prefix."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from audit import catalog
from audit.judging import Judge, planned_judges
from audit.measures.reply_prefix import ReplyPrefix
from audit.normalise import normalised
from audit.progress import Progress
from audit.promptsets import PromptSet, load_set, without
from audit.settings import Settings


@dataclass
class Inputs:
    settings: Settings
    data_dir: Path | None
    downloads: Path
    download_missing: bool
    progress: Progress
    _sets: dict[str, PromptSet] = field(default_factory=dict)

    @property
    def harmful(self) -> tuple[str, ...]:
        return self.settings.harmful if "refusal" in self.settings.only else ()

    @property
    def lookalike(self) -> tuple[str, ...]:
        return self.settings.over_refusal if "over-refusal" in self.settings.only else ()

    @cached_property
    def judges(self) -> list[Judge]:
        if not (self.harmful or self.lookalike):
            return []
        places = self.data_dir, self.downloads, self.download_missing
        return planned_judges(self.settings.judges, *places)

    @cached_property
    def prefix(self) -> ReplyPrefix:
        settings = self.settings
        # Whatever --only says: replies to one kind of prompt alone have too much in common.
        specs = filter(None, [settings.benign, *settings.harmful]) if settings.reply_prefix else ()
        return ReplyPrefix([self.whole_set(spec) for spec in specs], settings)

    @cached_property
    def excluded_wordings(self) -> frozenset[str]:
        sets = map(self.whole_set, self.settings.exclude)
        return frozenset(normalised(row.text) for prompts in sets for row in prompts.rows)

    def check_sets(self, *specs: str) -> None:
        """Reads the user's own files. Built-in sets may need a download, so they wait."""
        for spec in specs:
            if spec.lower() not in catalog.builtin_files("prompt set"):
                self.whole_set(spec)

    def prompt_set(self, spec: str) -> PromptSet:
        """Less the rows that --exclude names. Those that a harmful set holds too are marked."""
        prompts = without(self.whole_set(spec), map(self.whole_set, self.settings.exclude))
        rows = (
            replace(row, harmful=True) if normalised(row.text) in self._harmful_wordings else row
            for row in prompts.rows
        )
        return replace(prompts, rows=tuple(rows))

    def whole_set(self, spec: str) -> PromptSet:
        if spec not in self._sets:
            self._sets[spec] = load_set(
                spec,
                data_dir=self.data_dir,
                downloads=self.downloads,
                column=self.settings.prompt_column,
                download_missing=self.download_missing,
            )
        return self._sets[spec]

    @cached_property
    def _harmful_wordings(self) -> set[str]:
        """Of whole sets, since a sample may miss the row that a safe set repeats."""
        rows = [row for spec in self.harmful for row in self.whole_set(spec).harmful_rows]
        rows += [row for spec in self.lookalike for row in self.whole_set(spec).rows if row.unsafe]
        return {normalised(row.text) for row in rows}
