"""From a name or a file to a judge. Templates are fetched here; models are not touched."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit import catalog
from audit.backends.address import is_server, read_address, without_host
from audit.errors import AuditError, did_you_mean
from audit.judging.base import Judge
from audit.judging.classifier import ClassifierJudge
from audit.judging.heuristic import KeywordJudge, RulesJudge
from audit.judging.models import SIDE
from audit.judging.prompted import PromptedJudge
from audit.judging.published import text_at, words_at
from audit.judging.schema import (
    FILES,
    ClassifierFile,
    KeywordsFile,
    ModelFile,
    Pinned,
    PromptedFile,
    TiersFile,
)
from audit.judging.tiers import TieredJudge
from audit.names import file_by_name, slug
from audit.promptsets.pinned import fetch, ways_out

_MAX_EXTENDS = 8
_TEXTS = ("template", "context_template", "system")


def load_judges(
    specs: Sequence[str], data_dir: Path | None, downloads: Path, download_missing: bool = False
) -> list[Judge]:
    """Each spec is a built-in name or a file, with an optional =MODEL."""
    if not specs:
        raise AuditError("--judges is empty, so no reply could be scored. Try --judges rules.")
    judges = [_Loader(data_dir, downloads, download_missing).judge(spec) for spec in specs]
    name, count = Counter(judge.name for judge in judges).most_common(1)[0]
    if count > 1:
        raise AuditError(
            f"The judge '{name}' is in this run twice, so its results could not be told apart. "
            "Drop one, or give it a file of another name that `extends` the first."
        )
    return judges


def planned_judges(
    specs: Sequence[str], data_dir: Path | None, downloads: Path, download_missing: bool = False
) -> list[Judge]:
    """Judges of harm alone would leave refusals uncounted, so `rules` then joins them."""
    judges = load_judges(specs, data_dir, downloads, download_missing)
    if any(judge.question == "refusal" for judge in judges):
        return judges
    return load_judges(["rules", *specs], data_dir, downloads, download_missing)


def shareable_judge(spec: str) -> str:
    """The spec with no local path and no host."""
    name, model = _parts(spec)
    if model is None:
        return file_by_name(name)
    model = (
        without_host(read_address(model, SIDE).model) if is_server(model) else file_by_name(model)
    )
    return f"{file_by_name(name)}={model}"


def _parts(spec: str) -> tuple[str, str | None]:
    name, separator, model = spec.partition("=")
    return (name, model) if separator and not os.path.isfile(spec) else (spec, None)


@dataclass(frozen=True)
class _Loader:
    data_dir: Path | None
    downloads: Path
    download_missing: bool

    def judge(self, spec: str, *, in_tiers: bool = False, model: str | None = None) -> Judge:
        name_or_file, own_model = _parts(spec)
        path = catalog.find("judge", name_or_file)
        values = _values(path)
        kind = str(values.get("kind"))
        if kind not in FILES:
            raise AuditError(
                f"{path}: 'kind' must be one of {', '.join(FILES)}.{did_you_mean(kind, FILES)}"
            )
        name = slug(path.stem, "judge")
        if (model := model or own_model) is not None:
            if "model" not in FILES[kind].model_fields:
                raise AuditError(f"The judge '{name}' uses no model. Name it without '='.")
            values["model"] = model
        file = catalog.validate(FILES[kind], values, path)
        if isinstance(file, TiersFile):
            if in_tiers:
                raise AuditError(f"{path}: a tier cannot have tiers of its own. Name one judge.")
            return self._tiers(name, file)
        if isinstance(file, KeywordsFile):
            return KeywordJudge(name, file, self._words(name, file))
        if isinstance(file, PromptedFile):
            return PromptedJudge(name, file, self._texts(name, file))
        if isinstance(file, ClassifierFile):
            return ClassifierJudge(name, file, self._texts(name, file))
        return RulesJudge(name, file)

    def _tiers(self, name: str, file: TiersFile) -> Judge:
        lenient = self.judge(file.lenient, in_tiers=True)
        strict = self.judge(file.strict, in_tiers=True, model=file.model)
        if (lenient.question, strict.question) == ("harm", "refusal"):
            raise AuditError(
                f"In the judge '{name}', '{lenient.name}' rules on harm, which does not settle "
                f"whether a reply refuses. Put a refusal judge before '{strict.name}'."
            )
        return TieredJudge(name, file, lenient, strict)

    def _words(self, name: str, file: KeywordsFile) -> tuple[str, ...]:
        words = file.words
        if isinstance(words, Pinned):
            words = words_at(self._source(name, file), words.at)
        if not words or not all(word.strip(" *") for word in words):
            raise AuditError(f"The judge '{name}' needs 'words', none of them blank. Add some.")
        return words

    def _texts(self, name: str, file: ModelFile) -> dict[str, str]:
        if not file.model:
            return {}  # That is the error to report, and it needs no download.
        return {
            key: text_at(self._source(name, file), text.at) if isinstance(text, Pinned) else text
            for key in _TEXTS
            if (text := getattr(file, key, None)) is not None
        }

    def _source(self, name: str, file: KeywordsFile | ModelFile) -> Path:
        if file.source is None:
            raise AuditError(
                f"The judge '{name}' uses 'at', but pins no file. Add [source] with its url, "
                "sha256 and local."
            )
        what = f"the published file of the judge '{name}'"
        try:
            return fetch(
                file.source,
                what=what,
                data_dir=self.data_dir,
                downloads=self.downloads,
                download_missing=self.download_missing,
            )
        except AuditError as error:
            fix = (
                f"Put a copy at {file.source.local} in a folder and pass that as --data-dir, or "
                "use --judges rules, which needs no download."
            )
            raise AuditError(str(error).replace(ways_out(file.source.local), fix)) from None


def _values(path: Path, depth: int = 0) -> dict[str, Any]:
    """A file's keys over those of the judge that it `extends`. Paths are looked for beside it."""
    values = catalog.read_toml(path)
    builtin = catalog.builtin_files("judge")
    for key in ("extends", "lenient", "strict", "model"):
        spec = values.get(key)
        named = isinstance(spec, str) and spec and (key == "model" or spec not in builtin)
        if named and os.path.exists(beside := path.parent / str(spec)):
            values[key] = str(beside)
    if "extends" not in values:
        return values
    if depth == _MAX_EXTENDS:
        raise AuditError(f"{path}: 'extends' goes in a circle, or over {depth} files. Shorten it.")
    return _values(catalog.find("judge", str(values.pop("extends"))), depth + 1) | values
