from audit.cli.common import JsonOption
from audit.cli.flags import MEASURING, RECORDING, Flags, with_flags
from audit.cli.pair import print_runs
from audit.cli.terminal import TerminalProgress, announce

_FLAGS = {name: (MEASURING | RECORDING)[name] for name in ("out", "cache_dir", "device")}


@with_flags(_FLAGS)
def command(flags: Flags, as_json: JsonOption = False) -> None:
    """Audit a small model against a randomly damaged copy, on built-in data."""
    announce("Preparing the demo.")

    from audit.pipeline.demo import run_demo

    print_runs(run_demo(flags, TerminalProgress()), as_json=as_json)
