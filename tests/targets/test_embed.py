"""`embed`. Its output is built against a mock of TFLite Micro's two headers, and run."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import circleopt
from helpers import RES
from helpers.causal import Network

# Invoke adds 1 to each byte of the state. Its output overlaps the other state's input, as it may in a real arena.
MOCK = """
#pragma once
#include <stdio.h>
#include <string.h>
enum TfLiteStatus { kTfLiteOk, kTfLiteError };
#define TF_LITE_ENSURE_STATUS(call) if (call != kTfLiteOk) return kTfLiteError
struct TfLiteTensor { struct { void* data; } data; };
namespace tflite {
template <int N> struct MicroMutableOpResolver {
  int count = 0;
  TfLiteStatus Add(const char* name) { printf("%s ", name); return ++count <= N ? kTfLiteOk : kTfLiteError; }
#define ADD(name) TfLiteStatus Add##name() { return Add(#name); }
  ADD(Concatenation) ADD(Conv2D) ADD(DepthwiseConv2D) ADD(Reshape) ADD(Slice) ADD(Softmax)
};
struct MicroInterpreter {
  signed char arena[3][256];
  TfLiteTensor tensors[3] = {{{arena[0]}}, {{arena[1]}}, {{arena[2]}}};
  TfLiteTensor* input(int index) { return &tensors[index]; }
  TfLiteTensor* output(int index) { return &tensors[index ? 3 - index : 0]; }
  TfLiteStatus Invoke() {
    for (int i = 0; i < 256; ++i) {
      const int first = arena[1][i];
      arena[1][i] = arena[2][i] + 1;
      arena[2][i] = first + 1;
    }
    return kTfLiteOk;
  }
};
}
"""

PROGRAM = """
#include "kws.h"
int main() {
  kws_resolver resolver;
  tflite::MicroInterpreter interpreter = {};
  kws_state state;
  if (kws_add_operators(resolver) != kTfLiteOk || (uintptr_t)kws_data % 16) return 1;
  kws_reset(state);
  for (int call = 0; call < 3; ++call) kws_invoke(interpreter, state);
  printf("\\n%d %d\\n", state.state0[0], state.state1[sizeof state.state1 - 1]);
  printf("%.9g %d %d %d\\n", KWS_INPUT0_SCALE, -KWS_INPUT0_ZERO_POINT, KWS_INPUT0_COUNT, KWS_ARENA_BYTES);
  return fwrite(kws_data, KWS_DATA_BYTES, 1, fopen("data", "wb")) != 1;
}
"""


def streaming_int8():
    net = Network(20)
    clips = net.build(net.window(net.conv(net.x, 3), "DEPTHWISE_CONV_2D", 4))
    samples = np.random.default_rng(0).uniform(-1, 3, (4, 1, 20, 3)).astype(np.float32)
    model = circleopt.quantize(clips, [[clip] for clip in samples], input_type="int8", output_type="int8")
    return circleopt.optimize(model, ["stream"], level=1, target="tflite-micro").model


def test_the_files_build_and_hold_the_model(tmp_path):
    compiler = shutil.which("c++") or pytest.skip("there is no C++ compiler")
    model = streaming_int8()
    model.signatures = []
    model.inputs[0].name = '*/\n#error "not text" ??/\n\\'
    circleopt.embed(model, tmp_path, "kws")
    headers = tmp_path / "tensorflow/lite/micro"
    headers.mkdir(parents=True)
    (headers / "micro_interpreter.h").write_text(MOCK)
    (headers / "micro_mutable_op_resolver.h").touch()
    (tmp_path / "main.cc").write_text(PROGRAM)
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-I."]
    subprocess.run([compiler, *flags, "main.cc", "kws.cc", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.run(["./main"], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    operators, states, (scale, zero_point, count, arena) = map(str.split, printed.splitlines())

    assert (tmp_path / "data").read_bytes() == model.to_bytes("tflite")
    assert operators == ["Concatenation", "Conv2D", "DepthwiseConv2D", "Reshape", "Slice"]
    assert list(map(int, states)) == [tensor.quantization.zero_point[0] + 3 for tensor in model.inputs[1:]]
    quantization = model.inputs[0].quantization
    assert (np.float32(scale), -int(zero_point), int(count)) == (quantization.scale[0], quantization.zero_point[0], 3)
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    runtime.Interpreter.from_bytes((tmp_path / "data").read_bytes(), arena_size=int(arena))


def test_the_operators_of_a_loop_are_registered(cli, tmp_path):
    flags = ["-O1", "--target", "tflite-micro", "--optimize_for", "memory"]
    cli("optimize", *flags, RES / "models/keyword.tflite", tmp_path / "loop.tflite")
    done = cli("embed", tmp_path / "loop.tflite", tmp_path / "new/folder", "--json")
    header, source = json.loads(done.out)["files"]
    assert header.endswith("model.h") and source.endswith("model.cc")
    methods = re.findall(r"resolver\.Add(\w+)", (tmp_path / "new/folder/model.cc").read_text())
    assert {"While", "Less", "Logistic", "Tanh", "FullyConnected"} <= set(methods)
    assert f"MicroMutableOpResolver<{len(set(methods))}>" in (tmp_path / "new/folder/model.h").read_text()


def test_a_custom_kernel_is_registered_and_its_memory_is_not_promised(tmp_path):
    model = circleopt.chef(
        '''operand { name: "x" type: INT16 shape { dim: 4 } } operand { name: "y" type: INT16 shape { dim: 4 } }
        operation { type: "Custom" custom_code: "SignalDelay" input: "x" output: "y" } input: "x" output: "y"'''
    )
    with pytest.warns(UserWarning, match="larger than its estimate.*SignalDelay"):
        _, source = circleopt.embed(model, tmp_path)
    assert "resolver.AddDelay()" in source.read_text()


def test_an_unknown_batch_becomes_one(tmp_path):
    net = Network(5, batch=-1)
    header, _ = circleopt.embed(net.build(net.op("SOFTMAX", net.x)), tmp_path)
    assert "float [1, 5, 3]" in header.read_text()


@pytest.mark.parametrize(
    ("path", "words", "message"),
    [
        ("rnn/keras3_any_length.tflite", [], "First run circleopt optimize -O1 --target tflite-micro"),
        ("stored/fused.circle", [], "GRU is an operator of Circle only"),
        ("stored/int8.tflite", ["--name", "../model"], "the name must be a letter followed by"),
    ],
)
def test_a_refusal_writes_nothing(cli, tmp_path, path, words, message):
    done = cli("embed", RES / path, tmp_path / "out", *words)
    assert done.status == 2 and message in done.err and not list(tmp_path.iterdir())
