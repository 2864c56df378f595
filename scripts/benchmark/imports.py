"""The imports that a run with tasks cannot do without. Started by main.py.

Usage: imports.py RESULT.json
"""

import json
import sys
from importlib import import_module
from pathlib import Path

for name in ("torch", "transformers.modeling_utils", "lm_eval.api.task", "matplotlib.figure"):
    import_module(name)
Path(sys.argv[-1]).write_text(json.dumps({"result": {}, "gpu_peak": None}))
