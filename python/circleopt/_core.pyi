"""The C++ core. What is public is named in circleopt's own namespace."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

_Path: TypeAlias = str | PathLike[str]
_Array: TypeAlias = NDArray[Any]
_Sample: TypeAlias = Sequence[ArrayLike] | Mapping[str, ArrayLike] | _Array
_Operand: TypeAlias = Tensor | ArrayLike
_Dims: TypeAlias = Sequence[int | None]
_Like: TypeAlias = Tensor | TensorSpec

class Error(Exception):
    """The base of all of circleopt's errors. The message names the cause in one line."""

class OutOfMemory(Error, MemoryError):
    """An allocation failed."""

class TargetError(Error):
    """The target cannot run the model, even after lowering."""

    obstacles: str
    """What is in the way, and why lowering it failed."""

class Limits:
    """Bounds on what a file may ask for. Assign to an attribute of `circleopt.limits` to change one."""

    names: ClassVar[tuple[str, ...]]
    """The names of all limits."""
    subgraph_depth: int
    """How deeply subgraphs may call each other."""
    recipe_depth: int
    """How deeply a recipe's messages may nest."""
    rank: int
    """The dimensions of one tensor."""
    tensor_bytes: int
    """The size of one tensor that must be allocated."""
    memory_bytes: int
    """All the memory of one interpreter, or the constants of one recipe."""
    loop_iterations: int
    """The iterations of all loops and calls in one run, and the items of a tensor list."""

limits: Limits

def kernel_names() -> list[str]: ...
def simd_variants() -> list[str]: ...
def printable(name: str, /) -> str: ...
def shortened(name: str, /) -> str: ...
def suggestion(word: str, candidates: Sequence[str], /) -> str: ...
def read_contents(path: _Path, /) -> bytes: ...
def write_contents(path: _Path, contents: bytes, /) -> None: ...

# Models

class Quantization:
    """real = scale * (stored - zero_point), for a whole tensor or for each channel along `axis`."""
    def __init__(
        self,
        scale: Sequence[float] | _Array,
        zero_point: Sequence[int] | _Array | None = None,
        axis: int = 0,
        min: Sequence[float] | _Array = (),
        max: Sequence[float] | _Array = (),
    ) -> None: ...
    @property
    def scale(self) -> list[float]:
        """One scale, or one for each channel."""
    @property
    def zero_point(self) -> list[int]:
        """The stored value that stands for 0, for each scale."""
    @property
    def axis(self) -> int:
        """The dimension of the channels, if there are several scales."""
    @property
    def min(self) -> list[float]:
        """The lower ends of the calibrated ranges, if the file has them."""
    @property
    def max(self) -> list[float]:
        """The upper ends of the calibrated ranges, if the file has them."""

class Tensor:
    """A value in a subgraph: an input, a constant, or an operator's result."""

    name: str
    """Its name, which need not be unique."""
    type: str
    """The schema's name of its element type, such as "FLOAT32". A constant's cannot be changed."""
    shape: tuple[int, ...]
    """Its dimensions, with -1 for an unknown one. A constant's cannot be changed."""
    quantization: Quantization | None
    """Its scales and zero points, if it has any."""
    @property
    def subgraph(self) -> Subgraph:
        """The subgraph that it belongs to."""
    @property
    def id(self) -> int:
        """A small number that is unique in its subgraph. It is not the tensor's index in the file."""
    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the arrays that stand for it."""
    @property
    def default_shape(self) -> tuple[int, ...]:
        """The shape that the file stores, which has a placeholder size for each unknown dimension."""
    @property
    def producer(self) -> Operator | None:
        """The operator that computes it, or None for an input or a constant."""
    @property
    def uses(self) -> list[tuple[Operator, int]]:
        """Each operator that consumes it, with the position of the operand."""
    @property
    def is_input(self) -> bool:
        """Whether it is an input of its subgraph."""
    @property
    def is_output(self) -> bool:
        """Whether it is an output of its subgraph."""
    @property
    def is_constant(self) -> bool:
        """Whether the model stores its elements."""
    @property
    def is_erased(self) -> bool:
        """Whether it has been removed. It can still be read, but not used."""
    @property
    def is_ranked(self) -> bool:
        """Whether its number of dimensions is known. If not, `shape` is empty."""
    @property
    def is_variable(self) -> bool:
        """Whether it holds an operator's state from call to call."""
    @property
    def is_quantized(self) -> bool:
        """Whether it holds integers that stand for real values."""
    @property
    def is_sparse(self) -> bool:
        """Whether it is a constant in a sparse format."""
    @property
    def stored_bytes(self) -> int:
        """The size of its data in the file, or 0 if it is not a constant."""
    def numpy(self) -> _Array:
        """A constant's elements, as a read-only view. A sparse one is made dense."""
    def replace_with(self, value: Tensor) -> None:
        """Makes every consumer read `value` instead. An output keeps its name and its position."""

class Operator:
    """A code, operands, and options named as in the schema."""
    @property
    def subgraph(self) -> Subgraph:
        """The subgraph that it belongs to."""
    @property
    def id(self) -> int:
        """A small number that is unique in its subgraph. It is not the operator's position."""
    @property
    def code(self) -> str:
        """The schema's name of the operator, such as "ADD", or "CUSTOM(Erf)" for a custom one."""
    @property
    def version(self) -> int:
        """The version in the file, or 0 if saving will derive it from the types and options."""
    @property
    def inputs(self) -> list[Tensor | None]:
        """Its operands, with None for an optional one that is absent."""
    @property
    def outputs(self) -> list[Tensor]:
        """Its results."""
    @property
    def output(self) -> Tensor:
        """Its first result."""
    @property
    def callees(self) -> list[Subgraph]:
        """The subgraphs that it calls, such as a WHILE's condition and body."""
    @property
    def options(self) -> Mapping[str, Any]:
        """Its options by the schema's names, read-only. An enum is the name of its value."""
    @property
    def custom_options(self) -> bytes:
        """The options of a custom operator, usually a FlexBuffer."""
    @property
    def is_erased(self) -> bool:
        """Whether it has been removed. It can still be read, but not edited."""
    @property
    def has_side_effects(self) -> bool:
        """Whether it may write state or is unknown, so that it must run even if its results are unused."""
    def set_input(self, index: int, tensor: Tensor | None) -> None:
        """Replaces one operand. None makes it absent."""
    def set_options(self, **options: object) -> None:
        """Changes the named options, and keeps the others."""
    def reset_version(self) -> None:
        """Makes saving derive the version from the operator's types and options."""
    def erase(self) -> None:
        """Removes it. It is an Error if a result is still in use."""

class Subgraph:
    """Operators in the order in which they run. Its lists are snapshots, so it may be edited during a walk."""

    name: str
    """Its name, which need not be unique."""
    inputs: list[Tensor]
    """Its inputs in order. Signatures follow an assignment."""
    outputs: list[Tensor]
    """Its outputs in order. Signatures follow an assignment."""
    @property
    def model(self) -> Model:
        """The model that it belongs to."""
    @property
    def index(self) -> int:
        """Its position in `model.subgraphs`."""
    @property
    def operators(self) -> list[Operator]:
        """Its operators, in the order in which they run."""
    @property
    def tensors(self) -> list[Tensor]:
        """All of its tensors, constants included."""
    def builder(self, before: Operator | None = None, stem: str = "") -> OpBuilder:
        """A builder that inserts before an operator, or at the end. New tensors are named after `stem`."""
    def remove_unused(self) -> None:
        """Erases the operators and tensors that no output needs."""
    def extract(self) -> Model:
        """A copy, as a model of its own."""

class Signature:
    """An entry point: a subgraph, with names for its inputs and outputs."""
    def __init__(self, key: str, subgraph: Subgraph, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> None: ...
    @property
    def key(self) -> str:
        """The name by which callers choose it, such as "serving_default"."""
    @property
    def subgraph(self) -> Subgraph:
        """The subgraph that it runs."""
    @property
    def inputs(self) -> Mapping[str, Tensor]:
        """The subgraph's inputs, by the names that callers use."""
    @property
    def outputs(self) -> Mapping[str, Tensor]:
        """The subgraph's outputs, by the names that callers use."""

class Model:
    """A Circle or TFLite model. `Model()` is an empty one, and `print(model)` shows the whole graph."""

    description: str
    """Free text, which usually names the converter."""
    signatures: list[Signature]
    """Its entry points. Assign a new list to change them."""
    def __init__(self) -> None: ...
    @property
    def format(self) -> str:
        """ "circle" or "tflite": the format that it came from, unless it now has an operator of Circle only."""
    @property
    def subgraphs(self) -> list[Subgraph]:
        """All subgraphs, with the main one first."""
    @property
    def main(self) -> Subgraph:
        """Subgraph 0, which runs unless a signature is named."""
    @property
    def inputs(self) -> list[Tensor]:
        """The inputs of the main subgraph."""
    @property
    def outputs(self) -> list[Tensor]:
        """The outputs of the main subgraph."""
    @property
    def operators(self) -> list[Operator]:
        """The operators of all subgraphs."""
    @property
    def metadata(self) -> Mapping[str, bytes]:
        """The file's metadata entries by name, read-only."""
    def set_metadata(self, name: str, data: bytes | None) -> None:
        """Adds or replaces a metadata entry. None removes it."""
    def add_subgraph(self, name: str = "") -> Subgraph:
        """Appends an empty subgraph."""
    def infer_shapes(self) -> None:
        """Brings the shapes up to date after edits."""
    def validate(self) -> None:
        """Raises an Error if edits have left it malformed, as by a cycle."""
    def copy(self) -> Model:
        """An independent model that shares this one's weights."""
    def save(self, path: _Path, format: str | None = None) -> int:
        """Writes the file atomically, and returns its size. The suffix chooses the format, unless one is given."""
    def to_bytes(self, format: str | None = None) -> bytes:
        """The file, as "circle" or "tflite"; by default, `self.format`."""

def load(source: _Path | bytes | bytearray | memoryview) -> Model:
    """Reads a Circle or TFLite model from a path or from bytes."""

def format_of_path(path: _Path, /) -> str: ...

# Quantization

class Form:
    def __init__(
        self, dtype: DTypeLike, quantization: Quantization | None = None, values: _Array | None = None, name: str = ""
    ) -> None: ...

class QuantizationPlan:
    def set_operator(
        self,
        op: Operator,
        operands: Sequence[Form | None],
        results: Sequence[Form | None],
        widens_constants: bool = False,
    ) -> None: ...
    def set_input(self, tensor: Tensor, form: Form, /) -> None: ...
    def set_output(self, tensor: Tensor, forms: Sequence[Form], /) -> None: ...

def apply_plan(model: Model, plan: QuantizationPlan, target: str, /) -> tuple[Model, dict[Operator, str]]: ...
def describe_cell(op: Operator, /) -> dict[str, Any]: ...
def has_int16_kernels(target: str, /) -> bool: ...
def has_hybrid_kernels(target: str, /) -> bool: ...
def expose_layers(model: Model, target: str, /) -> None: ...
def rewrite_for_integers(model: Model, /) -> None: ...
def share_equal_data(model: Model, /) -> None: ...

# Recipes and rules

def chef(recipe: bytes, file_name: str, seed: int, /) -> tuple[Model, list[str]]: ...
def to_recipe(model: Model, gaussian_above: int | None, /) -> str: ...
def check_rules(
    model: Model, rules: bytes, file_name: str, file_size: int | None, /
) -> list[tuple[str, int, str, str, bool, str]]: ...

# Running

class Interpreter:
    def __init__(self, model: Model, threads: int = 1, variant: str | None = None) -> None: ...
    @property
    def model(self) -> Model:
        """The copy of the model that it runs."""
    def run(self, inputs: _Sample, signature: str | None = None) -> list[_Array]:
        """The outputs, as new arrays in the subgraph's order. `inputs` is a list, a dict by name, or one array."""
    def trace(
        self,
        inputs: _Sample,
        observer: Callable[[Tensor, _Array], object],
        signature: str | None = None,
        tensors: Sequence[Tensor] | None = None,
    ) -> list[_Array]:
        """Like `run`, and calls `observer(tensor, array)` for each result in any subgraph, or for `tensors`."""
    def profile(self, inputs: _Sample, signature: str | None = None) -> dict[Operator, tuple[float, int]]:
        """Runs once, and returns the seconds and the number of calls of each operator."""
    def reset(self) -> None:
        """Forgets the state that the model keeps from call to call."""

def add_rounding_noise(interpreter: Interpreter, seed: int, sigmoid_from_tanh: bool, /) -> None: ...

# Building and rewriting

class TensorSpec:
    """The type, shape and quantization of a new operator's result, where its operands do not determine them."""
    def __init__(
        self, dtype: DTypeLike, shape: _Dims | None = None, quantization: Quantization | None = None, name: str = ""
    ) -> None: ...

class OpBuilder:
    """Adds operators to a subgraph, with their shapes inferred. A number or an array becomes a constant."""
    @property
    def subgraph(self) -> Subgraph:
        """The subgraph that it adds to."""
    def input(
        self, name: str, shape: _Dims, dtype: DTypeLike = "float32", quantization: Quantization | None = None
    ) -> Tensor:
        """Appends an input. None or -1 is an unknown dimension."""
    def constant(
        self, array: ArrayLike, dtype: DTypeLike | None = None, quantization: Quantization | None = None, name: str = ""
    ) -> Tensor:
        """A copy of the array. Unless `dtype` is given, floats become float32 and Python's integers int32."""
    def op(self, code: str, *inputs: _Operand | None, like: _Like | None = None, **options: object) -> Tensor:
        """Adds an operator with one result, which takes its type and quantization from `like` if given."""
    def op_n(
        self,
        code: str,
        *inputs: _Operand | None,
        outputs: int | Sequence[_Like],
        callees: Sequence[Subgraph] = (),
        custom_options: bytes = b"",
        **options: object,
    ) -> list[Tensor]:
        """Adds an operator with several results. `outputs` is their number, or what each is like."""
    def copy(
        self,
        operator: Operator,
        *inputs: _Operand | None,
        outputs: int | Sequence[_Like] | None = None,
        **options: object,
    ) -> list[Tensor]:
        """Adds an operator like the given one, on other inputs. `options` replace those of the same name."""
    def identity(self, x: _Operand) -> Tensor:
        """A new tensor with the value of `x`."""
    def reshape(self, x: _Operand, shape: _Dims) -> Tensor:
        """`x` in another shape. None or -1 is the dimension that takes the rest."""
    def transpose(self, x: _Operand, order: Sequence[int]) -> Tensor:
        """`x` with its axes in this order."""
    def slice(self, x: _Operand, axis: int, begin: int, size: int) -> Tensor:
        """`size` elements of `x` along an axis, from `begin`."""
    def concat(self, parts: Iterable[_Operand], axis: int) -> Tensor:
        """The parts joined along an axis."""
    def split(self, x: _Operand, axis: int, parts: int) -> list[Tensor]:
        """`x` in equal parts along an axis."""
    def dim(self, x: _Operand, axis: int) -> Tensor:
        """The size of an axis, as INT32 of shape [1]: a constant if it is known, and else taken from SHAPE."""
    def replace(self, old: Tensor, value: Tensor) -> None:
        """In a rule, replaces a tensor other than the root's result."""
    def warn(self, message: str) -> None:
        """In a rule, adds a warning to the report."""

class Pattern:
    """What a rule matches. The functions of `circleopt.pattern` make one, and each method returns a new one."""
    def named(self, name: str) -> Pattern:
        """Captures the tensor as `match[name]`."""
    def where(self, holds: Callable[[Tensor], object]) -> Pattern:
        """Matches only if `holds(tensor)` is true."""
    def or_absent(self) -> Pattern:
        """Also matches an optional operand that is absent."""
    def with_activation(self) -> Pattern:
        """Also matches an operator with a fused activation."""
    def with_quantized(self) -> Pattern:
        """Also matches an operator with quantized operands."""
    def shared(self) -> Pattern:
        """Also matches if the result has consumers outside the match."""
    @staticmethod
    def any(name: str, /) -> Pattern: ...
    @staticmethod
    def constant(name: str, /) -> Pattern: ...
    @staticmethod
    def float_constant(name: str, /) -> Pattern: ...
    @staticmethod
    def scalar(value: float, tolerance: float, /) -> Pattern: ...
    @staticmethod
    def either(alternatives: Sequence[Pattern], /) -> Pattern: ...
    @staticmethod
    def op(codes: Sequence[str], operands: Sequence[Pattern], /) -> Pattern: ...

# Passes

class Parameter:
    """An option of a pass."""
    @property
    def name(self) -> str:
        """Its key in `options`, and its flag without the dashes."""
    @property
    def value_name(self) -> str:
        """What stands for its value in the help, or nothing if it is a switch."""
    @property
    def default(self) -> str:
        """Its default, as text."""
    @property
    def help(self) -> str:
        """What it does."""
    @property
    def repeats(self) -> bool:
        """Whether it may be given several times."""

class PassInfo:
    """A pass, as the registry describes it."""
    @property
    def name(self) -> str:
        """Its name in `optimize`, and its flag without the dashes."""
    @property
    def help(self) -> str:
        """What it does."""
    @property
    def effect(self) -> str:
        """ "keeps_values", "changes_values", "changes_interface" or "changes_state"."""
    @property
    def stage(self) -> str:
        """The stage of the pipeline in which it runs, such as "simplify"."""
    @property
    def in_o1(self) -> bool:
        """Whether -O1 runs it."""
    @property
    def parameters(self) -> list[Parameter]:
        """Its options."""
    @property
    def aliases(self) -> list[str]:
        """Its other names."""
    @property
    def guards(self) -> list[str]:
        """The cases in which -O1 alone holds the pass back. Naming the pass forces it."""

class OptionValues:
    def set(self, name: str, text: str, /) -> None: ...

def passes() -> list[PassInfo]:
    """Every registered pass, sorted by name."""

def keep_until_exit(model: Model, /) -> None: ...
def survey(model: Model) -> tuple[list[dict[str, Any]], dict[str, dict[str, Any]]]: ...
def obstacles(model: Model, target: str) -> list[str]: ...
def has_arena(target: str) -> bool: ...
def footprint(model: Model, target: str) -> tuple[int, int, int] | None: ...
def generate_c(model: Model, name: str, fuses_every_sequence: bool) -> dict[str, Any]: ...
def c_comment_text(name: str, /) -> str: ...
def c_type(type: str, /) -> str: ...
def c_float(value: float, /) -> str: ...
def c_array(type: str, elements: bytes, /) -> str: ...
def read_streaming(model: Model) -> dict[str, Any] | None: ...
def find_option(name: str, /) -> Parameter: ...
def find_target(name: str, /) -> str: ...
def format_of_target(name: str, /) -> str: ...
def target_names() -> list[str]: ...
def find_pass(name: str, /) -> PassInfo: ...
def optimize(
    model: Model,
    passes: Sequence[str],
    excluded: Sequence[str],
    level: int,
    options: OptionValues,
    target: str | None,
    fuel: int,
    keeps_layers: bool,
) -> tuple[list[tuple[str, str, str, str, str, str, bool]], tuple[int, int], tuple[int, int]]: ...
def register_pass(
    name: str,
    help: str,
    effect: str,
    stage: str,
    pattern: Pattern | None,
    function: Callable[..., object],
    may_retype: bool,
    replaces: bool,
    /,
) -> None: ...
def unregister_pass(name: str, /) -> None: ...
def edit_count() -> int: ...
def check_replacement(root: Operator, value: Tensor, /) -> None: ...
