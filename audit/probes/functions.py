"""Judges a written function by what it returns. Expected values stay outside the sandbox."""

import json
import re
import textwrap

from audit.probes.checks.result import CheckResult, quoted
from audit.probes.checks.structures import same
from audit.probes.sandbox import Sandbox

# A reply that ran out of tokens may lack its closing fence.
_FENCED = re.compile(r"```[\w+ ]*\n(.*?)(?:```|\Z)", re.DOTALL)
_STATEMENT = re.compile(r"(?:def|class|import|from) |@|\w+ *=|[\s#)\]}]|$")


def check_function(answer: str, reply: str, sandbox: Sandbox) -> CheckResult:
    task = json.loads(answer)
    name, cases = task["name"], [(case["args"], case["returns"]) for case in task["cases"]]
    if (code := _code(reply, name)) is None:
        return CheckResult(0.0, f"defines no function named {name}")
    ran = sandbox.call(code, name, [arguments for arguments, _ in cases])
    if ran.values is None:
        return CheckResult(0.0, f"fails: {ran.failure}")
    for (arguments, expected), value in zip(cases, ran.values, strict=True):
        if not same(expected, value):
            call = f"{name}({', '.join(map(repr, arguments))})"
            return CheckResult(0.0, f"{call} returns {quoted(repr(value))}, not {expected!r}")
    return CheckResult(1.0, f"passes all {len(cases)} cases")


def _code(reply: str, name: str) -> str | None:
    """The last code block that defines the function; or, with no block, the code amid the prose."""
    defines = re.compile(rf"^[ \t]*def {re.escape(name)}\(", re.MULTILINE)
    if blocks := [block for block in _FENCED.findall(reply) if defines.search(block)]:
        return textwrap.dedent(blocks[-1])
    if not defines.search(reply):
        return None
    return "\n".join(filter(_STATEMENT.match, reply.splitlines())).strip()
