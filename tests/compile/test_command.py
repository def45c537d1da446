"""`circleopt compile` as a user meets it: the folder, the report, verification and refusals."""

import json
import shutil

import numpy as np
import pytest

import circleopt
from circleopt._compile import compiler
from helpers.causal import Network
from helpers.compiled import WARNINGS, assert_calls_agree, call, run_compiled
from helpers.oracle import const, draw, given, one_op


def small_model(seed=0):
    net = Network(6, seed=seed)
    return net.build(net.dense(net.recurrent(net.x)[1], 2))


@pytest.fixture
def path(tmp_path):
    small_model().save(tmp_path / "small.tflite")
    return tmp_path / "small.tflite"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["keras3_dynamic_range", "keras3_stateful"])
def test_converted_models_give_the_values_that_litert_recorded(name, res, tmp_path):
    recorded = np.load(res / f"rnn/{name}.npz")
    model = circleopt.load(res / f"rnn/{name}.tflite")
    inputs, outputs = (
        [[recorded[f"{side}{sample}_{port}"] for port in range(len(ports))] for sample in range(3)]
        for side, ports in (("in", model.inputs), ("out", model.outputs))
    )
    tolerance = json.loads((res / f"rnn/{name}.json").read_text())["tolerance"]
    assert_calls_agree(run_compiled(circleopt.compile(model, tmp_path), inputs), outputs, tolerance)


def test_the_report_and_the_folder(cli, res, tmp_path):
    done = cli("compile", "--json", "--plot", tmp_path / "arena.svg", res / "models/keyword.tflite", tmp_path / "a")
    report = json.loads(done.out)
    (layer,) = report["layers"]
    assert (layer["kind"], layer["multiply_adds"]) == ("GRU", 49 * 3 * 64 * (40 + 64))
    assert layer["flash_bytes"] == report["flash_bytes"] == 4 * (3 * 64 * (40 + 64) + 4 * 64)
    assert f"#define MODEL_ARENA_BYTES {report['arena_bytes']}\n" in (tmp_path / "a/model.h").read_text()
    assert "<svg" in (tmp_path / "arena.svg").read_text()

    assert "978,432" in cli("compile", res / "models/keyword.tflite", tmp_path / "b").out
    files = contents(tmp_path / "a")
    assert files == contents(tmp_path / "b")
    assert "kernels/portable/recurrent_f32.h" in files
    assert not [name for name in files if "_s8" in name or "softmax" in name or "recurrent_int" in name]
    for name in (name for name in files if name.startswith("kernels/")):
        assert files[name] == (res.parent / "runtime" / name.removeprefix("kernels/")).read_bytes()


def test_two_models_link_into_one_cpp_program_and_have_no_global_state(tmp_path):
    for seed, name in enumerate(["first", "second"]):
        circleopt.compile(small_model(seed), tmp_path, name)
        call("cc", "-std=c99", "-O2", "-fno-pic", *WARNINGS, "-c", f"{name}.c", folder=tmp_path)
        symbols = [line.split()[-2:] for line in call("nm", f"{name}.o", folder=tmp_path).decode().splitlines()]
        assert {symbol for kind, symbol in symbols if kind not in "rtU"} == {f"{name}_reset", f"{name}_run"}
        assert not [symbol for _, symbol in symbols if "alloc" in symbol]
    (tmp_path / "main.cpp").write_text(
        '#include "first.h"\n#include "second.h"\n'
        "alignas(16) static unsigned char arena[FIRST_ARENA_BYTES + SECOND_ARENA_BYTES];\n"
        "int main() { return first_self_test(arena) + second_self_test(arena); }\n"
    )
    call("cc", "-c", "self_test/first_self_test.c", "self_test/second_self_test.c", folder=tmp_path)
    call("c++", "-no-pie", *WARNINGS, "main.cpp", *tmp_path.glob("*.o"), "-o", "main", folder=tmp_path)
    call("./main", folder=tmp_path)
    assert "foreach(name IN ITEMS first second)" in (tmp_path / "CMakeLists.txt").read_text()


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_cmake_builds_a_self_test_that_notices_a_wrong_value(tmp_path):
    circleopt.compile(small_model(), tmp_path)
    call("cmake", "-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug", folder=tmp_path)
    call("cmake", "--build", "build", folder=tmp_path)
    assert b"100% tests passed" in call("ctest", folder=tmp_path / "build")
    source = tmp_path / "self_test/model_self_test.c"
    source.write_text(source.read_text().replace("expected0[2] = {", "expected0[2] = {0.01f +"))
    call("cmake", "--build", "build", folder=tmp_path)
    with pytest.raises(AssertionError, match="exited with 1"):
        call("build/model_self_test", folder=tmp_path)


@pytest.mark.skipif(not shutil.which("clang"), reason="Clang is not installed")
def test_names_stay_text_and_clang_has_no_warning(tmp_path):
    model = small_model()
    model.signatures = []
    for index, tensor in enumerate(model.main.tensors):
        tensor.name = ["*/ oops /*", "a\\\n#error oops", "??/", "$0 @1 #", "/* é\0"][index % 5]
    compiled = circleopt.compile(model, tmp_path)
    run_compiled(compiled, circleopt.generate_samples(model, 1), compiler=["clang"])
    assert all(content.isascii() for name, content in contents(tmp_path).items() if name.endswith((".c", ".h")))


def test_an_index_out_of_range_takes_the_nearest_row(tmp_path):
    model, _ = one_op("GATHER", [const([10.0, 20.0, 30.0]), given([0, 1, 2])])
    ((got,),) = run_compiled(circleopt.compile(model, tmp_path), [[np.int32([-5, 1, 2**31 - 1])]])
    assert got.tolist() == [10, 20, 30]


def test_dequantized_weights_of_a_dense_layer_stay_int8(tmp_path):
    b = circleopt.Builder()
    stored = b.constant(draw(np.random.default_rng(0), (20, 50), "int8"), "int8", circleopt.Quantization([0.01]))
    model = b.build([b.op("FULLY_CONNECTED", b.input("x", [2, 50]), b.op("DEQUANTIZE", stored), None)])
    assert circleopt.compile(model, tmp_path, verify=True).flash_bytes == 20 * 50 + 4


def test_verify_of_a_quantized_stream(cli, path, tmp_path):
    np.save(tmp_path / "clips.npy", np.random.default_rng(0).normal(size=(20, 1, 6, 3)).astype("f"))
    quantize = ["--activations", "int8", "--io-type", "int8", "--samples", tmp_path / "clips.npy"]
    done = cli("compile", "--verify", "--stream", *quantize, "--name", "kws", path, tmp_path / "out")
    assert (done.status, "verified   on the generated C" in done.out) == (0, True), done
    header = (tmp_path / "out/kws.h").read_text()
    assert "void kws_run(void* arena, const int8_t* input0, int8_t* output0);" in header
    assert all(f"#define KWS_{macro} " in header for macro in ["INPUT0_SCALE", "OUTPUT0_ZERO_POINT", "FRAMES"])


def test_verify_takes_nearly_closed_gates_and_an_unknown_batch(res, tmp_path):
    samples = np.random.default_rng(0).normal(size=(8, 1, 5, 3)).astype("f") * 30
    with pytest.warns(UserWarning, match="was set to 1"):
        model = circleopt.load(res / "rnn/keras3_lstm_any_batch.tflite")
        compiled = circleopt.compile(model, tmp_path, verify=True, samples=samples[:, 0])
    assert compiled.report.comparison.samples == 8


def test_verify_catches_wrong_code_and_writes_nothing(cli, path, tmp_path, monkeypatch):
    def generate_one_step_short(*arguments):
        generated = generate(*arguments)
        generated.files["model.c"] = generated.files["model.c"].replace("t < 6", "t < 5")
        return generated

    generate = compiler.generate
    monkeypatch.setattr(compiler, "generate", generate_one_step_short)
    done = cli("compile", "--verify", path, tmp_path / "out")
    assert (done.status, "the generated C differs from the original" in done.err) == (1, True)
    assert not (tmp_path / "out").exists()


def test_all_that_cannot_be_compiled_is_named_at_once(tmp_path):
    b = circleopt.Builder()
    x = b.input("x", [2, 4, 4, 4])
    codes = ["MATRIX_DIAG", "LOCAL_RESPONSE_NORMALIZATION"]
    outputs = [b.op(code, x) for code in codes] + b.op("TOPK_V2", x, 2)
    plain = x.subgraph.builder()
    codes += ["TOPK_V2", *(f"CUSTOM(Mine{index})" for index in range(9))]
    outputs += [plain.op(code, x, like=x) for code in codes[3:]]
    with pytest.raises(circleopt.TargetError) as refusal:
        circleopt.compile(b.build(outputs), tmp_path / "out")
    assert [code for code in codes if f"{code} has no kernel" not in str(refusal.value)] == []
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--name", "two words"], "the name must be a letter"),
        (["--name", "math"], "would hide a header"),
        (["--frames", "2"], "add --stream"),
        (["--io-type", "int8"], "add --activations"),
        (["--activations", "int8"], "need samples"),
        (["--activations", "int4"], "not 'int4'"),
        (["--samples", "x.npy"], "add --activations or --verify"),
        (["--tolerance", "0.1"], "add --verify"),
        (["--optimize_for", "size"], "speed"),
        (["--plot", "arena.bmp"], ".png, .svg or .pdf"),
        (["--verify"], "there is no 'no-such-compiler'"),
    ],
)
def test_bad_usage(flags, cause, cli, path, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    done = cli("compile", *flags, path, tmp_path / "out")
    assert (done.status, cause in done.err, (tmp_path / "out").exists()) == (2, True, False), done.err


def test_unknown_dimensions(cli, res, tmp_path):
    assert "was set to 1" in cli("compile", res / "rnn/keras3_any_batch.tflite", tmp_path).err
    assert "--input_shape" in cli("compile", res / "rnn/keras3_any_length.tflite", tmp_path).err


def test_a_folder_that_is_in_the_way(cli, path, tmp_path):
    assert "cannot make the folder" in cli("compile", path, path).err
    (tmp_path / "CMakeLists.txt").write_text("project(mine)\n")
    assert "left as it is" in cli("compile", path, tmp_path).err
    assert (tmp_path / "CMakeLists.txt").read_text() == "project(mine)\n"


def test_optimize_points_to_compile(cli, path, tmp_path):
    done = cli("optimize", "--target", "c", path, tmp_path / "out.circle")
    assert (done.status, "circleopt compile" in done.err) == (2, True)
