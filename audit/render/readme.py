"""Keeps the audit's section, plot and metadata up to date in a user's README."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.errors import AuditError
from audit.files import replacing, write_whole
from audit.render import frontmatter
from audit.render.card import card_markdown, full_card_markdown
from audit.render.eval_results import update_eval_results
from audit.render.inherited import inherited_tables
from audit.render.metadata import card_metadata, others_part, our_arguments
from audit.render.plots import deltas_png
from audit.render.rows import Audit

START = "<!-- abliteration-audit:start -->"
END = "<!-- abliteration-audit:end -->"
PLOT = "audit-deltas.png"  # A model's folder may have a deltas.png of its own.
MAX_BYTES = 1 << 23

_BOM = "\ufeff"
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\r?\n)(.*?)^(---[ \t]*(?:\r?\n|\Z))", re.S | re.M)


@dataclass(frozen=True, slots=True)
class Update:
    card: str
    files: tuple[Path, ...]
    warnings: tuple[str, ...]


def update_readme(path: Path, audit: Audit, *, full: bool = False) -> Update:
    """Writes nothing unless the whole edit can be made."""
    card = full_card_markdown(audit, PLOT) if full else card_markdown(audit)
    plot = deltas_png(audit) if full else None
    try:
        text, warnings = edited_readme(_read(path), card, audit)
        if plot:
            write_whole(path.with_name(PLOT), plot)
        scores = update_eval_results(path.parent, audit)
        target = path.resolve()  # A link stays a link.
        with replacing(target) as file:
            file.write(text.encode())
            if target.exists():
                shutil.copymode(target, file.name)
    except AuditError as error:
        raise AuditError(f"{path} was left as it is: {error}") from None
    except OSError as error:
        raise AuditError(
            f"Cannot update {path}: {error.strerror}. Give a file that you can write."
        ) from None
    files = (path, path.with_name(PLOT)) if plot else (path,)
    return Update(card, files + scores.files, (*warnings, *scores.warnings))


def _read(path: Path) -> str:
    if not path.exists():
        return ""
    if path.stat().st_size > MAX_BYTES:
        raise AuditError(f"it is over {MAX_BYTES >> 20} MiB, the limit. Is it the right file?")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise AuditError("it is not UTF-8, which the Hub requires. Save it as UTF-8.") from None


def edited_readme(text: str, card: str, audit: Audit) -> tuple[str, list[str]]:
    if "\r" in text and "\n" not in text:
        raise AuditError("its lines end in a bare carriage return. Save it with LF or CRLF.")
    bom = _BOM if text.startswith(_BOM) else ""
    text = text.removeprefix(_BOM)
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    if found := _FRONT_MATTER.match(text):
        opening, fields, closing = found.groups()
        body = text[found.end() :]
    else:
        opening, fields, closing, body = f"---{newline}", "", f"---{newline * 2}", text
    fields = _with_metadata(fields, audit, newline)
    head = opening + fields + closing if found or fields else ""
    if head and not head.endswith("\n"):
        head += newline
    before, after = _around_section(body, newline)
    section = f"{START}\n\n{card}\n{END}".replace("\n", newline)

    warnings = list(_metadata_warnings(frontmatter.load(fields), audit))
    if bom:
        warnings.append(
            "The README starts with a byte-order mark, which hides its metadata from "
            "huggingface_hub. Save it as UTF-8 without one."
        )
    if headings := inherited_tables(f"{before}\n\n{after}"):
        warnings.append(
            f"The README has scores outside the audit's section, under {', '.join(headings)}. "
            "If they came with the parent's card, label them as the parent's or remove them."
        )
    return bom + head + before + section + after, warnings


def _around_section(body: str, newline: str) -> tuple[str, str]:
    starts, ends = body.count(START), body.count(END)
    if starts == ends == 0:
        if not body or body.endswith(newline * 2):
            return body, newline
        return body + newline * (1 if body.endswith("\n") else 2), newline
    if starts != 1 or ends != 1 or body.index(END) < body.index(START):
        raise AuditError(
            f"it has {starts} of {START} and {ends} of {END}. Leave one of each, in that "
            "order, around the audit's section, or remove them all."
        )
    return body.partition(START)[0], body.partition(END)[2]


def _results(fields: dict[str, Any]) -> list[Any]:
    return [result for entry in fields.get(frontmatter.INDEX) or [] for result in entry["results"]]


def _with_metadata(text: str, audit: Audit, newline: str) -> str:
    fields, ours, parent = frontmatter.load(text), card_metadata(audit), audit.folder.run.parent
    earlier = [found.get("parent") for found in map(our_arguments, _results(fields)) if found]
    if parent.hub_id and (not fields.get("base_model") or fields["base_model"] in earlier):
        text = frontmatter.with_key(text, "base_model", parent.hub_id, newline)
    names = [name.lower() for name in (parent.name, parent.hub_id) if name]
    parents = {*names, *(name.rpartition("/")[2] for name in names)}
    return frontmatter.with_results(text, ours.get(frontmatter.INDEX, [None])[0], parents, newline)


def _metadata_warnings(fields: dict[str, Any], audit: Audit) -> Iterator[str]:
    parent, named = audit.folder.run.parent.hub_id, fields.get("base_model")
    bases = [str(base) for base in (named if isinstance(named, list) else [named])]
    if parent is None:
        yield (
            "base_model was not set, because the parent has no Hub id. "
            "Repeat `audit pair` with --parent-id ORG/NAME."
        )
    elif parent.lower() not in map(str.lower, bases):
        yield (
            f"base_model is {', '.join(bases)}, but this run's parent is {parent}. "
            "If that line was inherited from the parent's card, delete it and repeat this command."
        )
    if theirs := [result for result in _results(fields) if others_part(result)]:
        yield (
            f"model-index holds results that the audit did not write ({len(theirs)}). "
            "If they were inherited from the parent's card, remove them: the Hub shows them as "
            "this model's."
        )
