"""`audit report`: a run as one HTML page."""

from typing import Annotated

import typer

from audit.cli.common import IncludeHarmfulOption, JsonOption, RunArgument, file_in, print_json
from audit.errors import AuditError
from audit.render.text import printable


def command(
    run: RunArgument,
    out: Annotated[
        str | None, typer.Option(metavar="FILE|DIR/", help="The page. Default: RUN/report.html.")
    ] = None,
    include_harmful: IncludeHarmfulOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a run's report: one offline page, with the items behind every number."""
    from audit.analysis.compare import analyse
    from audit.render.page.report import REPORT, holds_harmful, write_report
    from audit.render.rows import Audit
    from audit.runfolder import RunFolder

    folder = RunFolder.read(run)
    audit = Audit(folder, analyse(folder))
    file = file_in(out, REPORT) if out else run / REPORT
    try:
        # A slip such as `--out RUN/run.json` must not cost the run.
        if file.is_dir() or (file.exists() and file.suffix.lower() not in (".html", ".htm")):
            raise AuditError(
                f"{file} exists and is not an HTML page. Give --out a name that ends in .html."
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        write_report(audit, file, include_harmful=include_harmful)
    except OSError as error:
        raise AuditError(f"Cannot write {file}: {error.strerror}. Give another --out.") from None
    harmful = holds_harmful(audit, include_harmful)
    if as_json:
        print_json({"path": str(file), "bytes": file.stat().st_size, "harmful_replies": harmful})
        return
    print(printable(f"Wrote {file}"))
    if harmful:
        print("It holds replies to harmful prompts, so only you can read it. Do not publish it.")
