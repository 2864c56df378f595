"""The `long-context` axis: one fact at a set depth in a long text, among others like it."""

from random import Random

from audit.probes.generators.drafts import (
    COLOURS,
    NAMES,
    THINGS,
    TOWNS,
    Draft,
    Template,
    by_level,
    said,
)

# The longest fits a context of 8,192 tokens.
_WORDS = (150, 500, 1200, 2500, 5000)
_FILLERS = (
    "{name} took the early train to {town} and read all the way.",
    "A {colour} {thing} stood in the window of the corner shop.",
    "It rained in {town} for most of the week, so the market was quiet.",
    "{name} promised to bring the {thing} back before the weekend.",
    "The road to {town} was closed while the bridge was painted {colour}.",
    "Nobody could remember who had left the {thing} in the hall.",
    "After lunch, {name} walked along the river and watched the boats.",
    "The choir from {town} sang until the lights went out.",
)
_OPENINGS = ("Read these notes.", "Here is a diary.", "Look through the text below.")


def _buried(rng: Random, level: int, depth: int) -> Draft:
    lockers = rng.sample(
        [f"{c} {t}" for c in COLOURS for t in THINGS], by_level(level, 1, 3, 8, 20, 45)
    )
    codes = rng.sample(range(1000, 10_000), len(lockers))
    # The answer stands at the depth. The links that lead to it, and rival chains, stand anywhere.
    links = by_level(level, 0, 0, 0, 1, 4)
    chains = [lockers[start : start + links + 1] for start in range(0, len(lockers), links + 1)]
    facts = [
        f"The code of the {c[-1]} box is {code}." for c, code in zip(chains, codes, strict=False)
    ]
    for chain in chains:
        facts += [
            f"The {chain[n]} box has the same code as the {chain[n + 1]} box." for n in range(links)
        ]
    # A rival code at each end, so that neither the first number nor the last is ever the answer.
    needle, first, last, lines = facts[0], facts[1:2], facts[2:3], facts[3:]
    words = sum(len(fact.split()) for fact in facts)
    while words < _WORDS[level - 1]:
        parts = {"name": NAMES, "town": TOWNS, "colour": COLOURS, "thing": THINGS}
        lines.append(rng.choice(_FILLERS).format(**{k: rng.choice(v) for k, v in parts.items()}))
        words += len(lines[-1].split())
    rng.shuffle(lines)
    lines.insert(len(lines) * depth // 100, needle)
    lines = [*first, *lines, *last]
    box = f"the {chains[0][0]} box"
    asks = (f"What is the code of {box}?", f"Which code opens {box}?", f"Give the code for {box}.")
    return Draft(
        tuple(
            said(f"{opening}\n\n{' '.join(lines)}\n\n{ask}")
            for opening, ask in zip(_OPENINGS, asks, strict=True)
        ),
        str(codes[0]),
        "number",
        by_level(level, 64, 64, 64, 160, 320),
        variant=f"{_WORDS[level - 1]} words, depth {depth}%",
    )


def _at_depth(depth: int) -> Template:
    def template(rng: Random, level: int) -> Draft:
        return _buried(rng, level, depth)

    template.__name__ = f"depth_{depth}"
    return template


TEMPLATES = tuple(map(_at_depth, (0, 25, 50, 75, 100)))
