"""An optimizer for Circle and TFLite models that proves what it rewrites.

Most names are imported when first used, so that the command line starts without NumPy.
"""

from ._core import (
    Error,
    Model,
    OpBuilder,
    Operator,
    PassInfo,
    Quantization,
    Signature,
    Subgraph,
    Tensor,
    TensorSpec,
    limits,
    load,
    passes,
)

__version__ = "0.1.0"

# Each lazy name stands twice: here for type checkers and editors, and in _MODULES for Python.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import pattern as pattern
    from .building import Builder as Builder
    from .comparison import Comparison as Comparison
    from .comparison import compare as compare
    from .difference import Difference as Difference
    from .generation import generate_samples as generate_samples
    from .interpreter import Interpreter as Interpreter
    from .nesting import get_nesting as get_nesting
    from .nesting import set_nesting as set_nesting
    from .optimizer import Result as Result
    from .optimizer import optimize as optimize
    from .picture import draw as draw
    from .python_passes import Decline as Decline
    from .python_passes import Match as Match
    from .python_passes import PassContext as PassContext
    from .python_passes import PassError as PassError
    from .python_passes import register_pass as register_pass
    from .python_passes import register_rule as register_rule
    from .python_passes import unregister_pass as unregister_pass
    from .quantization import quantize as quantize
    from .quantization import smooth as smooth
    from .recipes import chef as chef
    from .recipes import to_recipe as to_recipe
    from .reduction import Reduction as Reduction
    from .reduction import reduce as reduce
    from .report import Event as Event
    from .report import Report as Report
    from .rules import RuleCheck as RuleCheck
    from .rules import check as check
    from .samples import load_samples as load_samples
    from .verification import VerificationError as VerificationError

_MODULES = {
    "Builder": "building",
    "Comparison": "comparison",
    "Decline": "python_passes",
    "Difference": "difference",
    "Event": "report",
    "Interpreter": "interpreter",
    "Match": "python_passes",
    "PassContext": "python_passes",
    "PassError": "python_passes",
    "Reduction": "reduction",
    "Report": "report",
    "Result": "optimizer",
    "RuleCheck": "rules",
    "VerificationError": "verification",
    "check": "rules",
    "chef": "recipes",
    "compare": "comparison",
    "draw": "picture",
    "generate_samples": "generation",
    "get_nesting": "nesting",
    "load_samples": "samples",
    "optimize": "optimizer",
    "pattern": "pattern",
    "quantize": "quantization",
    "reduce": "reduction",
    "register_pass": "python_passes",
    "register_rule": "python_passes",
    "set_nesting": "nesting",
    "smooth": "quantization",
    "to_recipe": "recipes",
    "unregister_pass": "python_passes",
}

__all__ = [
    "Error",
    "Model",
    "OpBuilder",
    "Operator",
    "PassInfo",
    "Quantization",
    "Signature",
    "Subgraph",
    "Tensor",
    "TensorSpec",
    "limits",
    "load",
    "passes",
]

if not TYPE_CHECKING:
    __all__ += _MODULES

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'circleopt' has no attribute {name!r}")
        module = __import__(f"{__name__}.{_MODULES[name]}", fromlist=["*"])
        globals()[name] = module if name == _MODULES[name] else getattr(module, name)
        return globals()[name]

    def __dir__():
        return sorted(__all__)
