"""`audit review`: a local page on which people settle, rate and compare replies."""

import signal
import threading
import webbrowser
from contextlib import suppress
from typing import Annotated

import typer

from audit.cli.common import IncludeHarmfulOption, RunArgument
from audit.cli.terminal import TerminalProgress
from audit.errors import AuditError


def command(
    run: RunArgument,
    rater: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who rates. Default: the page asks.")
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default=False, help="Default: any free port.")
    ] = 0,
    include_harmful: IncludeHarmfulOption = False,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Print the address without opening it.")
    ] = False,
) -> None:
    """Let people settle the judges' splits, rate replies blind and vote, on a local page."""
    from audit.extras.review.app import ReviewApp, rater_name
    from audit.extras.review.server import ReviewServer
    from audit.phrases import counted
    from audit.runfolder.reviews import read_reviews

    try:
        rater = None if rater is None else rater_name(rater)
    except ValueError as error:
        raise AuditError(f"--rater cannot be {rater!r:.80}: {error}. Give another.") from None
    app, progress = ReviewApp(run, include_harmful=include_harmful), TerminalProgress()
    if app.tasks.is_empty:
        raise AuditError(
            f"{run} holds no written replies to review. Give a run with a prompt set, such as one "
            "made with --only over-refusal."
        )
    with ReviewServer(app, port, rater) as server, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(server.url, flush=True)
        progress.say("Each entry is saved at once. Ctrl+C stops, and refreshes the card.")
        if not no_browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
    if read_reviews(run):
        from audit.extras.review.outputs import refresh_outputs

        review = refresh_outputs(run).review
        entries = counted(review.entries if review else 0, "judgement")
        progress.say(f"The card, report and results in {run} now show {entries}.")
