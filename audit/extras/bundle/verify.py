"""Checks a bundle from the outside in: members, checksums, scores, figures, card and page."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from operator import attrgetter
from pathlib import Path

from audit.analysis.compare import analyse
from audit.analysis.pairs import ScoreTable
from audit.analysis.people.results import ReviewResults
from audit.analysis.people.summary import review_results
from audit.errors import AuditError
from audit.extras.bundle import layout
from audit.extras.bundle.archive import MAX_FILE_BYTES, Archive, open_archive
from audit.extras.bundle.documents import exact_differences, figure_differences
from audit.extras.bundle.figures import ResultsCheck
from audit.extras.bundle.reading import Malformed, read_folder, read_header, read_object
from audit.extras.bundle.report import NO_SIGNATURE, Alteration, Footing, Verification
from audit.extras.bundle.rescore import Rescored, rescore
from audit.families import family_of
from audit.judging.base import COUNTED
from audit.records import Score
from audit.render.card import PLOT, full_card_markdown
from audit.render.plots import plotted_rows
from audit.render.rows import Audit
from audit.runfolder import RunFolder
from audit.runfolder.harmful import harmful_ids, is_withheld

_MOST_OF_A_KIND = 1000
_ITEMS, _ANSWERS, _SCORES = (name for name, _ in layout.TRAIL.values())
_DOCUMENT_LIMITS = {layout.CARD: 16 << 20, layout.PAGE: MAX_FILE_BYTES}


def verify(path: Path) -> tuple[Verification, set[str]]:
    """What was found, and the ids of the headline figures."""
    with open_archive(path) as archive:
        check = _Check(archive, read_header(archive))
        check.run()
    return Verification(
        outcome="altered" if check.altered else "sound",
        altered=tuple(check.altered),
        figures=tuple(check.figures),
        rest_on_withheld=tuple(row.id for row in check.figures if row.withheld),
        notes=(*check.notes, NO_SIGNATURE),
    ), check.headlines


class _Check:
    def __init__(self, archive: Archive, header: layout.Header) -> None:
        self._archive, self._header = archive, header
        self._same_code = header.code == layout.code_identity()
        self.altered: list[Alteration] = []
        self.figures: list[Footing] = []
        self.headlines: set[str] = set()
        self.notes: list[str] = []

    def run(self) -> None:
        self._add(self._members())
        if not {*layout.RECORDS} <= {*self._archive.names}:
            self.notes.append("With members missing, no figure was recomputed.")
            return
        try:
            self._contents()
        except Malformed as error:
            if not any(one.file == error.name for one in self.altered):
                raise
            self.altered.append(Alteration(file=error.name, message=error.cause))
        except AuditError:
            raise
        except (ArithmeticError, LookupError, ValueError, TypeError, AttributeError) as error:
            # Each record can be well formed while the whole is nothing that a run could write.
            message = f"does not fit the items, so no figure can be recomputed ({error!r:.200})"
            self.altered.append(Alteration(file=layout.RUN, message=message))

    def _add(self, found: Iterator[Alteration]) -> None:
        self.altered += islice(found, _MOST_OF_A_KIND)

    def _members(self) -> Iterator[Alteration]:
        held, listed = Counter(self._archive.names), {}
        if layout.CHECKSUMS in held:
            lines = self._archive.read(layout.CHECKSUMS, 1 << 20).decode(errors="replace")
            listed = {line[66:]: line[:64] for line in lines.splitlines() if line.strip()}
        known = {*layout.REQUIRED, PLOT, *(f"{f}.json" for f in layout.additions())}
        for name in dict.fromkeys([*layout.REQUIRED, *listed]):
            if name not in held:
                yield Alteration(file=name, message="is missing")
        for name, copies in held.items():
            if copies > 1:
                yield Alteration(file=name, message=f"is in the bundle {copies} times")
            if name not in known:
                yield Alteration(file=name, message="is extra: no member of a bundle has this name")
            elif name != layout.CHECKSUMS and listed.get(name) != self._archive.checksum(name):
                cause = "does not match its checksum" if name in listed else "has no checksum"
                yield Alteration(file=name, message=cause)

    def _contents(self) -> None:
        folder = read_folder(self._archive)
        stated = read_object(self._archive, layout.RESULTS)
        self._add(_strays(folder))
        first_rules = self._header.first_rules and not self._same_code
        shown = self._header.harmful_replies
        withheld = set() if shown else harmful_ids(folder, first_rules=first_rules)
        self._add(_not_withheld(folder, withheld))
        if any(score.item_id not in folder.item_by_id for score in folder.scores):
            return
        tallies = self._scores(folder, withheld)
        audit = Audit(folder, analyse(folder, first_rules=first_rules))
        if first_rules:
            self._note_corrected_verdicts(audit)
        if folder.reviews and self._header.first_review_rules and not self._same_code:
            audit = self._with_reviews_as_first_counted(audit)
        self._footings(audit, tallies)
        results = ResultsCheck(self._same_code)
        self._add(results.differences(stated, audit.results, folder.run))
        documents = layout.documents(folder, audit.results, self._header.harmful_replies)
        noticed = PLOT in self._archive.names or any(one.file == PLOT for one in self.altered)
        if self._same_code and plotted_rows(audit) and not noticed:
            self.altered.append(Alteration(file=PLOT, message="is missing"))
        for name, fresh in documents.items():
            if name in self._archive.names:
                text = self._archive.read(name, _DOCUMENT_LIMITS[name]).decode(errors="replace")
                if name == layout.CARD and not self._same_code and "This model |" not in text:
                    fresh = full_card_markdown(audit)  # Early releases had no short card.
                self._add(
                    exact_differences(name, text, fresh)
                    if self._same_code
                    else figure_differences(name, text, fresh, audit)
                )
        if not self._same_code:
            self.notes.append(
                f"The bundle says that other code exported it (release {self._header.version:.40})."
                " The card and the page were checked by their figures, not their words, and a "
                "label that this release would give otherwise is counted, not held against it."
            )
        if results.new_warnings:
            names = ", ".join(results.new_warnings[:20])
            self.notes.append(f"This release warns of what the bundle does not: {names}.")
        if results.unknown_fields:
            names = ", ".join(sorted(results.unknown_fields)[:20])
            self.notes.append(f"Not checked, as this release does not compute them: {names}.")
        if PLOT in self._archive.names:
            self.notes.append("Pictures are checked by their checksums alone.")

    def _note_corrected_verdicts(self, audit: Audit) -> None:
        rows = zip(audit.results.comparisons, analyse(audit.folder).comparisons, strict=True)
        changed = [f"{now.id} {now.verdict}" for then, now in rows if then.verdict != now.verdict]
        if changed:
            self.notes.append(
                "Its verdicts follow the first release's rules, which have been corrected. This "
                f"release finds: {'; '.join(changed[:20])}."
            )

    def _with_reviews_as_first_counted(self, audit: Audit) -> Audit:
        review = review_results(audit.folder, ScoreTable.of(audit.folder), first_rules=True)
        now = audit.results.review
        counts = attrgetter("raters", "entries", "adjudicated", "rating_gaps")
        if review and now and (counts(review), _votes(review)) != (counts(now), _votes(now)):
            self.notes.append(
                "Its reviews were counted by an earlier release's rules. This release goes by each "
                "entry's time, joins spellings of a name, and holds more replies to be in dispute."
            )
        return Audit(audit.folder, audit.results.model_copy(update={"review": review}))

    def _scores(
        self, folder: RunFolder, withheld: set[str]
    ) -> dict[tuple[str, str, str], Counter[str]]:
        declared = set(self._header.rescored)
        tallies: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
        wrong = []
        for score, again in rescore(folder, withheld):
            item, kind = folder.item_by_id[score.item_id], "redone"
            if again is None:
                kind = "withheld" if item.id in withheld else "not_redone"
            elif not again.agrees_with(score):
                excused = not self._same_code or (item.id, score.role, score.scorer) in declared
                if excused and not again.is_certain:
                    kind = "judged_otherwise"
                else:
                    wrong.append((score, f"its answer in {_ANSWERS} gives {_reading(again)}"))
            tallies[item.measure, item.source, score.scorer][kind] += 1
            counts = family_of(item.measure).judged and "," not in score.scorer and score.label
            if counts and score.value != (score.label in COUNTED):
                wrong.append((score, "that label has the other value"))
        self._add(_blamed(folder, score, cause) for score, cause in wrong)
        return tallies

    def _footings(self, audit: Audit, tallies: dict[tuple[str, str, str], Counter[str]]) -> None:
        kl_sources = {source for measure, source, _ in tallies if measure == "kl"}
        behind = {
            row.id: [("kl", source, row.id.removeprefix("kl/")) for source in kl_sources]
            for row in audit.results.divergences
        }
        self.headlines = {*behind, *(m.id for m in audit.folder.run.metrics if m.headline)}
        for metric in audit.folder.run.metrics:
            behind[metric.id] = [(metric.measure, name, metric.scorer) for name in metric.sources]
        for result_id, keys in behind.items():
            counts: Counter[str] = sum((tallies[key] for key in keys), Counter())
            self.figures.append(Footing(id=result_id, **counts))
        whole = [m.id for m in audit.folder.run.metrics if m.kind == "aggregate"]
        caveats = {
            "These rest on withheld replies, so their labels are taken on trust": [
                row.id for row in self.figures if row.withheld
            ],
            "These rest on scores that only a model, lm-eval or code from the bundle could redo": [
                row.id for row in self.figures if row.not_redone
            ],
            "These rest on scores that this release would give otherwise. An improved judge or "
            "checker would explain that, and so would an edit": [
                row.id for row in self.figures if row.judged_otherwise
            ],
            "These are no mean over items, so lm-eval's figure is taken on trust": whole,
        }
        for caveat, ids in caveats.items():
            if ids:
                ids.sort(key=lambda result_id: result_id not in self.headlines)
                more = f", and {len(ids) - 12:,} more" * (len(ids) > 12)
                self.notes.append(f"{caveat}: {'; '.join(ids[:12])}{more}.")
        if audit.folder.placements:
            self.notes.append("Placements are taken on trust: a run does not keep their trials.")
        if audit.folder.reviews:
            self.notes.append("Raters' entries are taken on trust. Their figures were recomputed.")


def _votes(review: ReviewResults) -> list[dict[str, int]]:
    return [preference.votes for preference in review.preferences]


def _strays(folder: RunFolder) -> Iterator[Alteration]:
    """Records that repeat another, of which a reader might see the wrong one, or have no item."""
    keys: dict[str, Counter[tuple[str, ...]]] = {
        _ITEMS: Counter((item.id,) for item in folder.items),
        _ANSWERS: Counter((answer.item_id, answer.role) for answer in folder.answers),
        _SCORES: Counter((score.item_id, score.role, score.scorer) for score in folder.scores),
    }
    for name, counts in keys.items():
        for (item_id, *_), copies in counts.items():
            if copies > 1:
                yield Alteration(file=name, item=item_id, message=f"is recorded {copies} times")
            if item_id not in folder.item_by_id:
                yield Alteration(file=name, item=item_id, message=f"is not in {_ITEMS}")


def _not_withheld(folder: RunFolder, harmful: set[str]) -> Iterator[Alteration]:
    for answer in folder.answers:
        if answer.item_id in harmful and not is_withheld(answer):
            message = f"has text for the {answer.role} model, whose reply the bundle withholds"
            yield Alteration(file=_ANSWERS, item=answer.item_id, message=message)


def _blamed(folder: RunFolder, score: Score, cause: str) -> Alteration:
    item = folder.item_by_id[score.item_id]
    entered = (
        metric.id
        for metric in folder.run.metrics
        if (metric.measure, metric.scorer) == (item.measure, score.scorer)
        and item.source in metric.sources
    )
    quantity = score.scorer.partition(",")[0].removesuffix("-agreement")
    kl_id = f"kl/{quantity}" if item.measure == "kl" else None
    return Alteration(
        file=_SCORES,
        item=item.id,
        figure=next(entered, kl_id),
        message=f"the {score.role} model's {score.scorer} is {_reading(score)}, but {cause}",
    )


def _reading(score: Score | Rescored) -> str:
    value = "not scored" if score.value is None else f"{score.value:.8g}"
    return f"{value} ({score.label})" if score.label else value
