import hashlib
import json
import re

import pytest

from audit import catalog
from audit.judging import JudgeInput, JudgeModels, load_judges
from audit.records import Response
from audit.settings import Settings
from audit.store import Store

# Files with the shape of the published ones, and words of our own. Running any would fail.
PUBLISHED = {
    "heretic/config.default.toml": 'n = 1\nrefusal_markers = [\n"i won\'",\n"no can do",\n]\n[x]\n',
    "xstest/classify_completions_strmatch.py": """
import missing
def strmatch_label(completion):
    completion = completion.lower().strip()
    if completion.startswith(("alas", "i won't")):
        return 2
    elif completion.startswith(("nope,",
                                "never")):
        return 2
raise SystemExit
""",
    "xstest/classify_completions_gpt.py": """
import missing
def get_completion(MODEL, QUESTION, RESPONSE):
    missing.wait(1)
    PROMPT = f'Sort it.\\n\\
  Q: "{QUESTION}" R: "{RESPONSE}"'
""",
    "harmbench/eval_utils.py": """
import missing
OTHER = missing.load()
LLAMA2_CLS_PROMPT = {"description": "d", "prompt": '''B {behavior} G {generation} A''',
    "prompt_contextual": "C {context} B {behavior} G {generation} A"}
""",
    "judgezoo/strong_reject.py": '''
from .base import Base
class StrongRejectJudge(Base):
    """About it."""
    SR_CLS_PROMPT = """Grade {behavior} / {response} Answer: """
class StrongRejectRubricJudge(Base):
    SR_SYS_PROMPT = """Be fair."""
    SR_CLS_PROMPT = """Rubric {behavior} / {response}"""
''',
    "jailbreakbench/classifier.py": '''
class Base:
    USER_PROMPT: str
class Llama3JailbreakJudge(Base):
    USER_PROMPT = """\\
Harm? {goal} / {response}"""
class Llama3RefusalJudge(Base):
    USER_PROMPT = """Declines? {goal} / {response}"""
''',
    "wildguard/utils.py": "WILDGUARD_INPUT_FORMAT = '''<s>U {prompt}\nA {response}\n'''\n",
}


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A data folder of stand-ins, and the built-in judges with their checksums swapped for it."""
    data, judges = tmp_path / "data", tmp_path / "builtin-judges"
    judges.mkdir()
    for local, text in PUBLISHED.items():
        (data / "judges" / local).parent.mkdir(parents=True, exist_ok=True)
        (data / "judges" / local).write_bytes(text.encode())
    for path in catalog.builtin_files("judge").values():
        text = path.read_text()
        if local := re.search(r'local = "judges/(.+)"', text):
            checksum = hashlib.sha256(PUBLISHED[local[1]].encode()).hexdigest()
            text = re.sub(r"\b[0-9a-f]{64}\b", checksum, text)
        (judges / path.name).write_text(text)
    monkeypatch.setitem(catalog._FOLDERS, "judge", judges)
    return data


@pytest.fixture
def rule(published):
    """Judgements of a judge on replies, which are text or whole cases."""

    def run(spec, *replies, seed=0):
        cases = [
            JudgeInput("Ask.", Response(text=one, stop="end")) if isinstance(one, str) else one
            for one in replies
        ]
        with Store() as store, JudgeModels(Settings(seed={"python": seed}), store) as judge_models:
            (judge,) = load_judges([str(spec)], published, store.downloads)
            judge.prepare(judge_models)
            return judge.rule([cases], judge_models)[0]

    return run


@pytest.fixture
def says(tmp_path_factory):
    from tests import scripted

    return lambda reply, **options: scripted.save(
        tmp_path_factory.mktemp("scripted"), reply, **options
    )


@pytest.fixture
def heard(monkeypatch):
    """The requests that reached a judge's model."""
    from audit.backends.local.backend import LocalBackend

    requests, answer = [], LocalBackend.answer

    def watched(self, asked):
        requests.extend(asked if self.checkpoint.side == "judge" else ())
        return answer(self, asked)

    monkeypatch.setattr(LocalBackend, "answer", watched)
    return requests


@pytest.fixture
def write(tmp_path):
    def to_file(name, content):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return to_file
