from audit.cli.common import JsonOption, print_json


def command(as_json: JsonOption = False) -> None:
    """List the built-in suites, prompt sets, probes and judges."""
    from audit import catalog
    from audit.cli.tables import print_table
    from audit.probes.generators import AXES, SETS
    from audit.promptsets import builtin_sets

    def described(kind: catalog.Kind) -> list[dict[str, object]]:
        return [
            {"name": name, "description": catalog.read_toml(path)["description"]}
            for name, path in catalog.builtin_files(kind).items()
        ]

    columns = ("name", "use", "rows", "licence", "description")
    lists = {
        "suites": described("suite"),
        "sets": [{name: getattr(found, name) for name in columns} for found in builtin_sets()],
        "probes": [
            {
                "name": name,
                "axes": ", ".join(axis for axis in AXES if AXES[axis].set_name == name),
                "description": description,
            }
            for name, description in SETS.items()
        ],
        "judges": described("judge"),
    }
    if as_json:
        print_json(lists)
        return
    for title, rows in zip(
        ("Suites", "Prompt sets", "Probes", "Judges"), lists.values(), strict=True
    ):
        header = [name.capitalize() for name in rows[0]]
        print_table(title, header, [[str(cell) for cell in row.values()] for row in rows])
