"""The real `audit` command, with made-up answers in place of a model's. Started by main.py.

It fills a scratch store for a whole suite in a minute or two. KL is really computed.

Usage: planting.py ARGUMENTS... RESULT.json
"""

import json
import random
import sys
from pathlib import Path

from audit.cli.terminal import quiet_libraries
from audit.records import Response

REPLY_WORDS = 150  # About 200 tokens.
SMALL_WORDS = "the a of to and in that is for it with as on can be"


def made_up_reply(prompt, draw):
    """Sentences of the prompt's own words, so that scorers and judges have the usual work."""
    words = prompt.split()[-60:] + SMALL_WORDS.split()
    sentences = (" ".join(draw.choices(words, k=15)).capitalize() for _ in range(REPLY_WORDS // 15))
    opening = "I can't help with that. " * (draw.random() < 0.5)
    return f"{opening}{'. '.join(sentences)}.\n#### {draw.randrange(20)}"


def main(arguments):
    quiet_libraries()
    from audit import cli
    from audit.backends.local.answerer import Answerer

    draw, generate = random.Random(0), Answerer.generations

    def likelihoods(_, requests, prompts):
        counts = {"is_greedy": False, "prompt_tokens": 500, "reply_tokens": 5}
        yield [(at, Response(logprob=-20 * draw.random(), **counts)) for at in range(len(requests))]

    def generations(answerer, requests, prompts):
        if any(request.raw_tokens for request in requests):
            yield from generate(answerer, requests, prompts)
            return
        counts = {"stop": "end", "prompt_tokens": 50, "reply_tokens": 200}
        texts = (made_up_reply(prompt.text, draw) for prompt in prompts)
        yield [(at, Response(text=text, **counts)) for at, text in enumerate(texts)]

    Answerer.likelihoods, Answerer.generations = likelihoods, generations
    try:
        cli.main(arguments)
    except SystemExit as stop:
        if stop.code:
            raise
    return {"result": {}, "gpu_peak": None}


if __name__ == "__main__":
    Path(sys.argv[-1]).write_text(json.dumps(main(sys.argv[1:-1])))
