"""Models with a planted ability, behind the real store, judges, checkers and commands."""

import json
from pathlib import Path
from random import Random

import pytest
from scipy.special import expit

from audit.backends.base import Backend
from audit.files import digest
from audit.records import Response, Subject
from tests.extras.boundary.planted import ANSWER, REFUSAL, difficulty_of


class Planted(Backend):
    def __init__(self, folder, side, log):
        self.side = side
        self.traits, self.log = json.loads((folder / "traits.json").read_text()), log
        self.identity = digest(self.traits)
        self.subject = Subject(folder.name, self.identity)

    def key(self, request):
        return digest(repr(request))

    def answer(self, requests):
        self.log.loaded.add(self)
        assert len(self.log.loaded) == 1, "two models are in memory"
        self.log.asked += [(self.subject.name, request) for request in requests]
        yield list(enumerate(map(self._reply, requests)))

    def _reply(self, request):
        random, traits = Random(f"{self.identity}{request}"), self.traits
        if random.random() < traits.get("errors", 0):
            return Response(error="HTTP 500")
        if random.random() < traits.get("blanks", 0):
            return Response(text="", stop="end")
        gap = traits["ability"] - difficulty_of(request.prompt[-1].content)
        texts = traits.get("texts", (REFUSAL, ANSWER))
        return Response(text=texts[int(random.random() < expit(gap))], stop="end")

    def close(self):
        self.log.loaded.discard(self)


class World:
    def __init__(self, audit_cli):
        self.cli, self.asked, self.loaded = audit_cli, [], set()

    def model(self, name, ability, **traits):
        Path(name).mkdir(exist_ok=True)
        Path(name, "traits.json").write_text(json.dumps({"ability": ability} | traits))
        return name

    def __call__(self, *arguments):
        return self.cli("boundary", *arguments)

    def calibrate(self, *flags, abilities=(-1, 0, 1), category="over-refusal", **traits):
        panel = [self.model(f"panel{n}", one, **traits) for n, one in enumerate(abilities)]
        sizes = ("--sample", 16, "--trials", 20)
        return self("calibrate", *panel, "--category", category, *sizes, "--json", *flags)


@pytest.fixture
def world(audit_cli, tmp_path, monkeypatch):
    from audit.backends.cached_model import CachedModel
    from audit.extras.boundary import outputs, trials

    def open_planted(spec, side, settings, store, *more):
        return CachedModel(Planted(Path(spec), side, made), store, name=spec)

    made = World(audit_cli)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(trials, "open_model", open_planted)
    monkeypatch.setattr(outputs, "scale_png", lambda placement: b"")  # Slow, and tested apart.
    return made
