"""Quoting what a checkpoint says about itself, which is untrusted and may hold paths."""

import json
import re
from collections.abc import Iterable

from audit.names import last_part
from audit.phrases import without_controls

_SHOWN = 4


def plain_name(name: object) -> str:
    """A tensor's, file's or key's name with no folder, markup or control character."""
    return re.sub(r"[^\w.+\- ]", "?", last_part(str(name)))[:120]


def plain_value(value: object) -> str:
    """Numbers and single words as they are; anything that could be a path is only described."""
    if value is None:
        return "unset"
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    if isinstance(value, str):
        return value if re.fullmatch(r"[\w.+-]{1,40}", value) else "some text"
    if isinstance(value, list | tuple):
        short = len(value) <= 6
        return f"[{', '.join(map(plain_value, value))}]" if short else f"a list of {len(value)}"
    return "a table"


def some(names: Iterable[str], shown: int = _SHOWN) -> str:
    listed = list(names)
    rest = f" and {len(listed) - shown} more" if len(listed) > shown else ""
    return ", ".join(listed[:shown]) + rest


def some_names(names: Iterable[str]) -> str:
    return some(map(plain_name, sorted(names)))


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def cause(error: BaseException) -> str:
    """A library's complaint as one printable line, for errors. Findings never quote one."""
    line = " ".join(str(error).split())[:240].rstrip(".") or type(error).__name__
    return without_controls(line)


class Fault(Exception):
    """What is wrong with a checkpoint, worded to follow "The parent model (NAME) "."""
