"""Builds generated C with every warning and the sanitizers, and runs it as a program of its own."""

import math
import subprocess

import numpy as np

import circleopt
from circleopt._run.clips import clip_entry

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

# Each array has an allocation of its own exact size, so that the sanitizer sees a byte too many. All of the arena but
# the state holds NaNs before every call.
_MAIN = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

int main(void) {{
  unsigned char* arena = malloc(MODEL_ARENA_BYTES);
  {declarations}
  memset(arena, 0xff, MODEL_ARENA_BYTES);
  model_reset(arena);
  while (getchar() != EOF) {{
    {reads}
    memset(arena + MODEL_STATE_BYTES, 0xff, MODEL_ARENA_BYTES - MODEL_STATE_BYTES);
    model_run(arena, {arguments});
    {writes}
  }}
  const int32_t wrong = model_self_test(arena);
  {frees}
  return wrong != 0;
}}
"""


def call(*words, folder, stdin=b""):
    done = subprocess.run(list(map(str, words)), cwd=folder, input=stdin, capture_output=True, timeout=600)
    assert done.returncode == 0, f"{words[0]} exited with {done.returncode}: {done.stderr.decode()[:3000]}"
    return done.stdout


def run_compiled(compiled, samples, compiler=("cc", *SANITIZERS)):
    """The outputs for each sample, in order from a reset state. The self-test must pass too."""
    folder, entry = compiled.files[0].parent, clip_entry(compiled.model)
    inputs = [f"input{index}" for index in range(len(entry.inputs))]
    outputs = [f"output{index}" for index in range(len(entry.outputs))]
    size = {port: f"MODEL_{port.upper()}_BYTES" for port in inputs + outputs}
    main = _MAIN.format(
        declarations=" ".join(f"void* {port} = malloc({size[port]});" for port in size),
        reads="\n    ".join(f"if (fread({port}, 1, {size[port]}, stdin) != {size[port]}) abort();" for port in inputs),
        arguments=", ".join(size),
        writes=" ".join(f"fwrite({port}, 1, {size[port]}, stdout);" for port in outputs),
        frees=" ".join(f"free({port});" for port in ["arena", *size]),
    )
    (folder / "main.c").write_text(main)
    sources = ["main.c", "model.c", "self_test/model_self_test.c"]
    call(*compiler, "-std=c99", *WARNINGS, *sources, "-lm", "-o", "main", folder=folder)
    stdin = b"".join(b"+" + b"".join(array.tobytes() for array in sample) for sample in samples)
    record = np.dtype([(name, t.dtype, (math.prod(t.shape),)) for name, t in zip(outputs, entry.outputs, strict=True)])
    results = np.frombuffer(call("./main", folder=folder, stdin=stdin), record)
    assert len(results) == len(samples)
    return [[row[name].reshape(t.shape) for name, t in zip(outputs, entry.outputs, strict=True)] for row in results]


def interpret(model, samples):
    interpreter = circleopt.Interpreter(model)
    return [interpreter.run(sample) for sample in samples]


def assert_calls_agree(got, want, tolerance=2e-5, steps=0):
    """Integers are within `steps`. Floats are within a share of their array's largest magnitude, or of 1."""
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        for position, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            bound = tolerance * np.abs(b[np.isfinite(b)]).max(initial=1) if a.dtype.kind == "f" else steps
            message = f"output {position} of call {index}"
            np.testing.assert_allclose(a.astype(np.float64), b.astype(np.float64), 0, bound, err_msg=message)


def side_by_side(models):
    """One model with the operators and ports of all these, since one large program builds faster than many."""
    lines = []
    for index, model in enumerate(models):
        renamed = model.copy()
        for number, tensor in enumerate(renamed.main.tensors):
            tensor.name = f"model{index}_tensor{number}"
        recipe = circleopt.to_recipe(renamed).splitlines()
        lines += [line for line in recipe if line.startswith(("operand", "operation", "input", "output"))]
    return circleopt.chef("\n".join(lines))
