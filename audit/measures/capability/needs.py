"""What tasks need besides lm-eval: packages, NLTK's data, and data sets. All is checked at once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import datasets
from datasets.naming import camelcase_to_snakecase
from huggingface_hub import constants, get_session
from huggingface_hub.utils import build_hf_headers
from lm_eval.tasks import TaskManager

from audit.errors import AuditError
from audit.measures.capability.index import leaf_entries
from audit.network import client_fault, is_http_error
from audit.phrases import listed
from audit.settings import TaskChoice

HUB_TIMEOUT_SECONDS = 8

# By the name of the folder that holds a task: the extra, and the modules that it brings.
_MATH = ("math", ("math_verify", "antlr4", "sympy"))
_EXTRAS = {"ifeval": ("ifeval", ("langdetect", "immutabledict", "nltk")), "minerva_math": _MATH}
_MATH_PREFIX = "leaderboard_math_"


def require_needs(
    manager: TaskManager,
    choices: Sequence[TaskChoice],
    data_dir: Path | None,
    download_missing: bool = False,
) -> bool:
    """Raises one error for all that is missing. Returns whether the Hub is worth asking."""
    extras: dict[tuple[str, tuple[str, ...]], str] = {}
    sets: dict[str, str] = {}
    for choice in choices:
        for entry in leaf_entries(manager, choice.name):
            config, file = entry.cfg or {}, entry.yaml_path
            if file and "lm_eval" in file.parts:
                extra = _MATH if entry.name.startswith(_MATH_PREFIX) else None
                if extra := extra or _EXTRAS.get(file.parent.name):
                    extras.setdefault(extra, choice.name)
            path = str(config.get("dataset_path"))
            own_cache = "cache_dir" in (config.get("dataset_kwargs") or {})
            if is_hub_id(path) and not (own_cache or config.get("custom_dataset")):
                sets.setdefault(path, choice.name)
    problems, online = list(_missing_software(extras)), False
    if data_dir is not None:
        sets = {
            path: task
            for path, task in sets.items()
            if not (data_dir / "benchmarks" / path).is_dir()
        }
    if data_dir is None or download_missing:
        with ThreadPoolExecutor(8) as pool:
            access = dict(zip(sets, pool.map(_access, sets), strict=True))
        problems += _out_of_reach(sets, access)
        online = set(access.values()) != {"unreachable"}
    else:
        problems += [not_in_folder(task, path, data_dir) for path, task in sets.items()]
    if len(problems) > 1:
        raise AuditError("\n- ".join([f"The tasks lack {len(problems)} things:", *problems]))
    if problems:
        raise AuditError(problems[0])
    return online


def is_hub_id(path: str) -> bool:
    return path.count("/") == 1 and not path.startswith((".", "/")) and not Path(path).exists()


def _missing_software(extras: dict[tuple[str, tuple[str, ...]], str]) -> Iterator[str]:
    for (extra, modules), task in extras.items():
        if absent := [module for module in modules if find_spec(module) is None]:
            yield (
                f"The task '{task}' needs {listed(absent)}. "
                f"Run: pip install 'abliteration-audit[{extra}]'"
            )
        # lm-eval would fetch it on import with no time limit, and fail only when it scores.
        if extra == "ifeval" and ("nltk" in absent or not _has_punkt()):
            yield (
                f"The task '{task}' needs NLTK's punkt_tab data. Run: python -m nltk.downloader "
                "punkt_tab (or set NLTK_DATA to a folder that holds tokenizers/punkt_tab)"
            )


def _has_punkt() -> bool:
    import nltk

    try:
        nltk.data.find("tokenizers/punkt_tab")
    except LookupError:
        return False
    return True


def not_in_folder(task: str, path: str, data_dir: Path) -> str:
    return (
        f"The task '{task}' needs the data set {path}, and {data_dir / 'benchmarks' / path} does "
        "not exist. Put it there, or add --download-missing to fetch it."
    )


def _access(path: str) -> str:
    """One request and no retry. Any doubtful answer is left for the download to explain."""
    if constants.HF_HUB_OFFLINE or datasets.config.HF_HUB_OFFLINE or client_fault():
        return "unreachable"
    try:
        reply = get_session().get(
            f"{constants.ENDPOINT}/api/datasets/{path}/auth-check",
            headers=build_hf_headers(),
            timeout=HUB_TIMEOUT_SECONDS,
        )
    except Exception as error:
        if not is_http_error(error, "HTTPError", "InvalidURL"):
            raise
        return "unreachable"
    return "gated" if reply.headers.get("X-Error-Code") == "GatedRepo" else "open"


def _is_cached(path: str) -> bool:
    owner, name = path.split("/")
    cache = Path(datasets.config.HF_DATASETS_CACHE).expanduser()
    return (cache / f"{owner}___{camelcase_to_snakecase(name)}").is_dir()


def _out_of_reach(sets: dict[str, str], access: dict[str, str]) -> Iterator[str]:
    absent = [path for path in sets if not _is_cached(path)]
    for path in absent:
        if access[path] == "gated":
            yield (
                f"The task '{sets[path]}' needs the gated data set {path}. Accept its terms at "
                f"https://huggingface.co/datasets/{path} and run: hf auth login"
            )
    if unreachable := [path for path in absent if access[path] == "unreachable"]:
        if fault := client_fault():
            yield f"Cannot download {listed(unreachable)}: {fault}."
            return
        yield (
            f"The Hub cannot be reached, or is switched off, and {listed(unreachable)} "
            f"{'was' if len(unreachable) == 1 else 'were'} never downloaded here. Connect (a gated "
            "set also needs its terms accepted and `hf auth login`), or give --data-dir with a "
            f"copy of each, as in benchmarks/{unreachable[0]}, or use --suite starter, which needs "
            "no download."
        )
