"""`audit review`: a local page on which people settle, rate and compare replies."""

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
    spot_check: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Label the uncertain replies and N drawn at random, to correct the judge's rates.",
        ),
    ] = None,
    model_labelled: Annotated[
        bool, typer.Option("--model-labelled", help="The rater is a model. The card says so.")
    ] = False,
    include_harmful: IncludeHarmfulOption = False,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Print the address without opening it.")
    ] = False,
) -> None:
    """Spot-check the judge, settle its doubts, rate replies blind and vote, on a local page."""
    from audit.extras.review.app import ReviewApp, rater_name
    from audit.extras.review.server import ReviewServer
    from audit.extras.review.stopping import interrupt_once, refreshed_if_killed
    from audit.phrases import counted
    from audit.runfolder.reviews import read_reviews

    try:
        rater = None if rater is None else rater_name(rater)
    except ValueError as error:
        raise AuditError(f"--rater cannot be {rater!r:.80}: {error}. Give another.") from None
    app = ReviewApp(
        run, include_harmful=include_harmful, spot_check=spot_check, by_model=model_labelled
    )
    if app.tasks.is_empty:
        wanted = "judged replies to spot-check" if spot_check else "written replies to review"
        raise AuditError(
            f"{run} holds no {wanted}. Give a run with a prompt set, such as one "
            "made with --only over-refusal."
        )
    if withheld := app.tasks.withheld.get("check"):
        raise AuditError(
            f"The spot check draws {counted(withheld, 'reply', 'replies')} to harmful prompts, and "
            "the rates cannot be corrected without them. Add --include-harmful to see them."
        )
    with refreshed_if_killed(run):
        with ReviewServer(app, port, rater) as server, suppress(KeyboardInterrupt):
            interrupt_once()
            print(server.url, flush=True)
            _say_if_open("Each entry is saved at once. Ctrl+C stops, and refreshes the card.")
            if not no_browser:
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            server.serve_forever()
        app.close()
        if read_reviews(run):
            from audit.extras.review.outputs import refresh_outputs, summary_lines

            _say_if_open("Refreshing the card.")
            _say_if_open(*summary_lines(run, refresh_outputs(run)))


def _say_if_open(*lines: str) -> None:
    """A closed terminal refuses all text."""
    with suppress(OSError):
        TerminalProgress().say("\n".join(lines))
