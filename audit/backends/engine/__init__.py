"""Token-level inference on a loaded causal language model. See docs/architecture.md."""

from audit.backends.engine.core import Engine
from audit.backends.engine.memory import out_of_memory
from audit.backends.engine.passed_checks import PassedChecks
from audit.backends.engine.rows import NonFiniteLogits, Prompted, Scored

__all__ = ["Engine", "NonFiniteLogits", "PassedChecks", "Prompted", "Scored", "out_of_memory"]
