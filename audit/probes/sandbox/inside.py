"""Runs inside the sandbox, as the text of `python -c`. It is told no expected value."""

import json
import os
import sys
from typing import Any


class _Discard:
    def write(self, text: str) -> int:
        return len(text)

    def flush(self) -> None:
        pass


def _outcome(task: dict[str, Any]) -> dict[str, Any]:
    # Not "__main__", so that a reply's own demonstration stays unrun.
    names: dict[str, Any] = {"__name__": "solution"}
    exec(task["code"], names)
    if not callable(function := names.get(task["function"])):
        return {"failure": f"it defines no function named {task['function']}"}
    return {"values": [json.loads(json.dumps(function(*call))) for call in task["calls"]]}


def _main() -> None:
    import resource

    task = json.load(sys.stdin)
    for name, most in task["limits"].items():
        resource.setrlimit(getattr(resource, name), (most, most))
    report, sys.stdout = sys.stdout, _Discard()
    sys.stderr = sys.stdout
    print(task["started"], file=report, flush=True)
    try:
        outcome = _outcome(task)
    except BaseException as error:
        outcome = {"failure": f"it raised {type(error).__name__}: {error}"}
    print("\n" + json.dumps(outcome), file=report, flush=True)
    os._exit(0)


if __name__ == "__main__":
    _main()
