"""The plain text that `--text` names: a user's file, or WikiText-2."""

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

from audit.errors import AuditError, did_you_mean
from audit.names import slug
from audit.promptsets import tables
from audit.promptsets.columns import writable
from audit.promptsets.pinned import Pin, fetch

WIKITEXT = "wikitext-2"
# The text is tokenised in one piece, as llama.cpp does, which takes about 100 times its size.
MAX_TEXT_BYTES = 16 << 20

# The archive that llama.cpp's scripts/get-wikitext-2.sh fetches. Merity et al., 2016; CC BY-SA 3.0.
_ARCHIVE = Pin(
    url="https://huggingface.co/datasets/ggml-org/ci/resolve/"
    "927b3642933080f1b0e811e2f916e14c292992f9/wikitext-2-raw-v1.zip",
    sha256="ef7edb566e3e2b2d31b29c1fdb0c89a4cc683597484c3dc2517919c615435a11",
    local="text/wikitext-2-raw-v1.zip",
)
_TEST_SPLIT = "wikitext-2-raw/wiki.test.raw"
# Decoded as text, these would give a perplexity of their markup.
_OTHER_FORMATS = (b"PK\x03\x04", b"PAR1", b"%PDF-", b"{\\rtf", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True, slots=True)
class RawText:
    name: str  # Safe inside ids.
    title: str
    text: str


def is_wikitext(spec: str) -> bool:
    return spec.lower() == WIKITEXT


def wikitext(data_dir: Path | None, downloads: Path, download_missing: bool) -> RawText:
    title = "WikiText-2"
    path = fetch(
        _ARCHIVE,
        what=title,
        data_dir=data_dir,
        downloads=downloads,
        download_missing=download_missing,
    )
    with zipfile.ZipFile(path) as archive:
        return RawText(WIKITEXT, title, archive.read(_TEST_SPLIT).decode())


def read_text(spec: str) -> RawText:
    """As written, but for its line ends, so that it scores alike wherever it was saved."""
    path = Path(os.path.expanduser(spec))
    if not os.path.isfile(path):
        raise AuditError(
            f"--text {spec} is not a file.{did_you_mean(spec, [WIKITEXT])} "
            f"Give a file of plain text, or {WIKITEXT}."
        )
    content = tables.file_content(path, MAX_TEXT_BYTES)
    if not content.startswith(_OTHER_FORMATS):
        text = tables.decoded(content, path).replace("\r\n", "\n").replace("\r", "\n")
        if "\0" not in text:
            return RawText(slug(path.stem, "text"), writable(path.name), text)
    raise AuditError(f"{path} is not plain text. Save its text as a UTF-8 .txt file.")
