"""An optimizer for Circle and TFLite models that proves what it rewrites.

Most names are imported when first used, so that the command line starts without NumPy.
"""

from ._core import Error, Model, Operator, PassInfo, Quantization, Signature, Subgraph, Tensor, limits, load, passes

__version__ = "0.1.0"

# Each lazy name stands twice: here for type checkers and editors, and in _MODULES for Python.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .interpreter import Interpreter as Interpreter
    from .optimizer import Result as Result
    from .optimizer import optimize as optimize
    from .recipes import chef as chef
    from .recipes import to_recipe as to_recipe
    from .report import Event as Event
    from .report import Report as Report
    from .rules import RuleCheck as RuleCheck
    from .rules import check as check

_MODULES = {
    "Event": "report",
    "Interpreter": "interpreter",
    "Report": "report",
    "Result": "optimizer",
    "RuleCheck": "rules",
    "check": "rules",
    "chef": "recipes",
    "optimize": "optimizer",
    "to_recipe": "recipes",
}

__all__ = [
    "Error",
    "Model",
    "Operator",
    "PassInfo",
    "Quantization",
    "Signature",
    "Subgraph",
    "Tensor",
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
