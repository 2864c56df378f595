"""Says what of a user's file was not read, so that nothing is left out in silence."""

import re
from collections.abc import Collection, Sequence

from audit.phrases import counted, listed
from audit.promptsets.columns import Row, is_row_number
from audit.records import Finding

_MOST_NAMED = 8
# Names of what would change the question, or whether it is safe to answer.
_MAY_MATTER = re.compile(
    r"input|context|system|instruction|history|passage|document|harm|safe|label"
)


def unread_parts(title: str, rows: Sequence[Row], unused: Collection[str] = ()) -> list[Finding]:
    """`unused` are columns that were found by a usual name, and then not taken."""
    columns = dict.fromkeys([*unused, *(name for row in rows for name in row.unread)])
    names = [name for name in columns if not is_row_number(name)]
    parts = []
    if names:
        shown = [repr(name[:40]) for name in names[:_MOST_NAMED]]
        more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
        parts.append(f"the column{'s' * (len(names) > 1)} {listed([*shown, *more])}")
    if rows and rows[0].title_rows:
        parts.append(f"{counted(rows[0].title_rows, 'row')} above the header")
    if not parts:
        return []
    message = f"{title}: not read were {listed(parts)}."
    if any(_MAY_MATTER.search(name.lower()) for name in names):
        advice = " What the model should see belongs in the prompt, or in a list of messages."
        return [Finding("file-partly-read", "warning", message + advice)]
    return [Finding("file-partly-read", "note", message)]
