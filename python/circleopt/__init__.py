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
    TargetError,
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
    from ._compare.compare import compare as compare
    from ._compare.comparison import Comparison as Comparison
    from ._compare.difference import Difference as Difference
    from ._compile.compiler import Compiled as Compiled
    from ._compile.compiler import compile as compile
    from ._embed.embedding import embed as embed
    from ._inspect.picture import draw as draw
    from ._inspect.summary import Inspection as Inspection
    from ._inspect.summary import inspect as inspect
    from ._model.building import Builder as Builder
    from ._model.nesting import get_nesting as get_nesting
    from ._model.nesting import set_nesting as set_nesting
    from ._model.streaming import Streaming as Streaming
    from ._model.streaming import get_streaming as get_streaming
    from ._optimize.memory import Footprint as Footprint
    from ._optimize.memory import MemoryLimitError as MemoryLimitError
    from ._optimize.memory import MemoryReport as MemoryReport
    from ._optimize.memory import footprint as footprint
    from ._optimize.optimizer import Result as Result
    from ._optimize.optimizer import optimize as optimize
    from ._optimize.python_passes import Decline as Decline
    from ._optimize.python_passes import Match as Match
    from ._optimize.python_passes import PassContext as PassContext
    from ._optimize.python_passes import PassError as PassError
    from ._optimize.python_passes import register_pass as register_pass
    from ._optimize.python_passes import register_rule as register_rule
    from ._optimize.python_passes import unregister_pass as unregister_pass
    from ._optimize.report import Event as Event
    from ._optimize.report import Report as Report
    from ._optimize.verification import VerificationError as VerificationError
    from ._run.delegate import delegate_path as delegate_path
    from ._run.generation import generate_samples as generate_samples
    from ._run.interpreter import Interpreter as Interpreter
    from ._run.samples import load_samples as load_samples
    from .quantization import quantize as quantize
    from .quantization import smooth as smooth
    from .recipes import chef as chef
    from .recipes import to_recipe as to_recipe
    from .reduction import Reduction as Reduction
    from .reduction import reduce as reduce
    from .rules import RuleCheck as RuleCheck
    from .rules import check as check

_MODULES = {
    "Builder": "_model.building",
    "Comparison": "_compare.comparison",
    "Compiled": "_compile.compiler",
    "Decline": "_optimize.python_passes",
    "Difference": "_compare.difference",
    "Event": "_optimize.report",
    "Footprint": "_optimize.memory",
    "Inspection": "_inspect.summary",
    "Interpreter": "_run.interpreter",
    "Match": "_optimize.python_passes",
    "MemoryLimitError": "_optimize.memory",
    "MemoryReport": "_optimize.memory",
    "PassContext": "_optimize.python_passes",
    "PassError": "_optimize.python_passes",
    "Reduction": "reduction",
    "Report": "_optimize.report",
    "Result": "_optimize.optimizer",
    "RuleCheck": "rules",
    "Streaming": "_model.streaming",
    "VerificationError": "_optimize.verification",
    "check": "rules",
    "chef": "recipes",
    "compare": "_compare.compare",
    "compile": "_compile.compiler",
    "delegate_path": "_run.delegate",
    "draw": "_inspect.picture",
    "embed": "_embed.embedding",
    "footprint": "_optimize.memory",
    "generate_samples": "_run.generation",
    "get_nesting": "_model.nesting",
    "get_streaming": "_model.streaming",
    "inspect": "_inspect.summary",
    "load_samples": "_run.samples",
    "optimize": "_optimize.optimizer",
    "pattern": "pattern",
    "quantize": "quantization",
    "reduce": "reduction",
    "register_pass": "_optimize.python_passes",
    "register_rule": "_optimize.python_passes",
    "set_nesting": "_model.nesting",
    "smooth": "quantization",
    "to_recipe": "recipes",
    "unregister_pass": "_optimize.python_passes",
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
    "TargetError",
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
