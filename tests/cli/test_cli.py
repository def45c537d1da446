"""The command line, as its users see it."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import circleopt
from circleopt._support import progress
from circleopt.cli import COMMANDS, circle2circle
from helpers.small_models import chain, endless_loop, floats, make, named, two_signatures

pytestmark = pytest.mark.usefixtures("own_passes")

PLUGIN = '''
from circleopt import Decline, register_rule
from circleopt.pattern import op

@register_rule(op("MUL", "x", 2.0))
def double_by_adding(match, b):
    """Is 100% right."""
    return b.op("ADD", match["x"], match["x"])

@register_rule(op("TANH", "x"))
def drop_tanh(match, b):
    return match["x"]

@register_rule(op("ADD"))
def refuse(match, b):
    return Decline("it is Tuesday")

@register_rule(op("TANH"))
def crash(match, b):
    return {}["key"]
'''
HOSTILE = 'a"];\\N<b>&lt;\x1b[31m\n../x\udcff'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, res):
    monkeypatch.chdir(tmp_path)
    chain().save("in.tflite")
    shutil.copy(res / "models/keyword.tflite", "keyword.tflite")
    (tmp_path / "mine.py").write_text(PLUGIN)
    return tmp_path


def codes(path):
    return [op.code for op in circleopt.load(path).operators]


def test_optimize_prints_a_summary(cli):
    status, out, err = cli(
        "optimize", "--plugin", "mine.py", "in.tflite", "--double-by_adding", "--verify", "out.circle"
    )
    assert (status, err) == (0, "")
    assert out.splitlines() == [
        "double_by_adding: MUL 'scaled'",
        "operators  3 -> 3",
        "subgraphs  1 -> 1",
        f"bytes      {os.path.getsize('in.tflite')} -> {os.path.getsize('out.circle')}",
        "verified   on circleopt's interpreter: largest difference 0 (allowed 9.53e-07) over 5 samples",
    ]
    assert (circleopt.load("out.circle").format, codes("out.circle")) == ("circle", ["ADD", "TANH", "ADD"])


def test_a_failed_verification_names_the_pass_and_writes_nothing(cli, folder):
    before = (folder / "in.tflite").read_bytes()
    words = ["optimize", "--plugin=mine.py", "--double_by_adding", "--drop_tanh", "--verify", "in.tflite", "in.tflite"]
    status, _, err = cli(*words)
    assert status == 1 and "the pass at fault is drop_tanh" in err
    status, out, _ = cli(*words, "--json")
    assert (status, json.loads(out)["ok"], json.loads(out)["verification"]["ok"]) == (1, False, False)
    assert (folder / "in.tflite").read_bytes() == before
    assert cli(*words, "--tolerance", "100").status == 0


def test_reasons_are_shown_on_request(cli):
    words = ["optimize", "--plugin", "mine.py", "--refuse", "--strict", "in.tflite", "out.circle"]
    assert "Tuesday" not in cli(*words).out
    for flag in ("--explain", "-V", "--verbose"):
        assert "refuse: declined ADD 'y' because it is Tuesday" in cli(*words, flag).out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("optimise", "did you mean 'optimize'"),
        ("optimize --verfy in.tflite o.circle", "did you mean '--verify'"),
        ("optimize --verif in.tflite o.circle", "no flag '--verif'"),
        ("optimize -verify in.tflite o.circle", "two dashes"),
        ("optimize -O2 in.tflite o.circle", "-O"),
        ("optimize in.tflite", "both IN and OUT"),
        ("optimize in.tflite o.onnx", ".circle"),
        ("optimize missing.tflite o.circle", "missing.tflite"),
        ("optimize mine.py o.circle", "mine.py"),
        ("optimize in.tflite nowhere/o.circle", "nowhere/o.circle"),
        ("optimize --target npu in.tflite o.circle", "no target 'npu'"),
        ("optimize --target onert-micro in.tflite o.tflite", "ends in .circle"),
        ("optimize --samples x.npy in.tflite o.circle", "for --verify"),
        ("optimize --plugin missing.py in.tflite o.circle", "no plugin file"),
        ("optimize --plugin mine.py --crash in.tflite o.circle", "the pass crash failed at mine.py:20: KeyError"),
        ("optimize --limit rank=1 in.tflite o.circle", "`rank`"),
        ("optimize --limit rank=x in.tflite o.circle", "whole number"),
        ("optimize --limit speed=1 in.tflite o.circle", "no limit 'speed'"),
        ("compare in.tflite in.tflite --runtime tvm", "the runtime is circleopt, litert,"),
        ("compare in.tflite in.tflite --tolerance nan", "tolerance"),
        ("compare in.tflite in.tflite --seed -1", "at least 0"),
        ("run in.tflite --samples mine.py", "not a .npy or .npz"),
        ("run in.tflite --output o.txt", ".npz"),
        ("inspect in.tflite --picture o.bmp", ".svg"),
        ("bench in.tflite --seconds nan", "above 0"),
        ("passes zzzz", "no pass mentions"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(cli, folder, words, message):
    status, out, err = cli(*words.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ") and message in err
    assert not list(folder.glob("o.*"))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    status, out, _ = cli(command, "--help")
    assert status == 0 and out.startswith(f"usage: circleopt {command}")
    assert command in cli("--help").out


def test_every_pass_and_setting_is_a_flag(cli):
    out = cli("optimize", "--plugin", "mine.py", "--help").out
    assert "Is 100% right." in out
    for info in circleopt.passes():
        for name in (info.name, *info.aliases, *(parameter.name for parameter in info.parameters)):
            assert f"--{name}" in out


def test_circle2circle_takes_ones_settings_and_any_output_name(capsys):
    assert circle2circle(["--O1", "--mute_warnings", "--disable_validation", "-V", "in.tflite", "model.opt"]) == 0
    assert circleopt.load("model.opt").format == "circle"
    assert circle2circle(["--version"]) == 0
    assert circleopt.__version__ in capsys.readouterr().out


def test_optimize_starts_without_heavy_modules():
    command = [sys.executable, "-X", "importtime", "-m", "circleopt", "optimize", "-O1", "keyword.tflite", "o.circle"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = [line.rpartition("|")[2].strip() for line in lines]
    ours = set(imported[imported.index("circleopt._core") :])
    assert not ours & {"numpy", "typing", "dataclasses", "json", "pathlib", "inspect", "shutil", "tqdm", "webencodings"}


def test_limits_can_be_changed(cli):
    endless_loop().save("loop.circle")
    status, _, err = cli("run", "loop.circle", "--limit", "loop-iterations=1K")
    assert status == 2 and "`loop_iterations`, 1024" in err


def test_run(cli):
    np.save("x.npy", floats([0, 0, 0], [9, 9, 9]))
    assert "sample 1, y: float32[1, 3]\n[[2. 2. 2.]]" in cli("run", "in.tflite", "x.npy").out
    samples = json.loads(cli("run", "in.tflite", "--samples", "x.npy", "--tensor", "scaled", "--json").out)["samples"]
    assert [sample[0]["values"] for sample in samples] == [[[0, 0, 0]], [[18, 18, 18]]]
    two_signatures().save("two.circle")
    cli("run", "two.circle", "--signature", "scale", "--samples", "x.npy", "-o", "y.npz")
    assert {key: y.tolist() for key, y in np.load("y.npz").items()} == {"0/scaled": [0] * 3, "1/scaled": [27] * 3}


def test_compare(cli):
    chain(3.0).save("other.circle")
    assert cli("compare", "in.tflite", "in.tflite").status == 0
    status, out, _ = cli("compare", "in.tflite", "other.circle")
    assert status == 1 and "first layer that diverges: MUL 'scaled'" in out
    result = json.loads(cli("compare", "in.tflite", "in.tflite", "--layers", "--json", "--count", "2").out)
    assert (result["samples"], len(result["layers"]), result["outputs"][0]["snr_db"]) == (2, 3, "inf")


def test_inspect(cli):
    assert "27 operators in 3 subgraphs" in cli("inspect", "keyword.tflite").out
    assert "= TANH(" in cli("inspect", "keyword.tflite", "--graph").out
    summary = json.loads(cli("inspect", "keyword.tflite", "--json", "--graph").out)
    assert summary["entries"][0]["inputs"][0]["shape"] == [1, 49, 40]
    assert summary["operators"]["FULLY_CONNECTED"] == 2
    assert summary["subgraphs"][0]["operators"][1]["callees"] == [1, 2]


def test_the_picture_shows_a_loops_body(cli, folder):
    cli("inspect", "keyword.tflite", "--picture", "k.dot")
    dot = (folder / "k.dot").read_text()
    assert 'lhead=cluster2, label="body"' in dot
    assert '"TANH"' in dot.partition("subgraph cluster2")[2]


@pytest.fixture
def hostile():
    make(lambda b, x: [named(b.op("NEG", named(x, HOSTILE)), HOSTILE)] * 2, x=[1]).save("hostile.circle")
    return "hostile.circle"


@pytest.mark.parametrize("words", ["inspect M", "inspect M --graph", "run M", "compare M M --layers"])
def test_names_stay_text(cli, hostile, words):
    words = words.replace("M", hostile).split()
    status, out, _ = cli(*words)
    assert status == 0 and "\x1b" not in out and r"\x1b[31m\x0a../x\xff" in out
    assert "x\\\\xff" in json.dumps(json.loads(cli(*words, "--json").out))


def test_names_stay_text_in_an_archive(cli, hostile):
    cli("run", hostile, "--output", "y.npz")
    keys = list(np.load("y.npz"))
    assert len(set(keys)) == 2 and not set("".join(keys)) & set('/\\"\x1b\n')


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_names_stay_text_in_a_picture(cli, hostile):
    assert cli("inspect", hostile, "--picture", "h.svg").status == 0
    texts = [element.text for element in ElementTree.parse("h.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert texts.count(r'a"];\N<b>&lt;\x1b[31m\x0a../x\xff') == 3


def test_bench(cli):
    status, out, _ = cli(
        "bench", "keyword.tflite", "keyword.tflite", "--runtime", "circleopt", "--seconds", "0.01", "--json"
    )
    first, second = json.loads(out)["runs"]
    assert status == 0 and second["speed"] == first["seconds"] / second["seconds"]
    assert {op["code"]: op["calls"] for op in first["operators"]}["FULLY_CONNECTED"] == 98
    assert "TANH" in cli("bench", "in.tflite", "--seconds", "0.01").out


def test_colour_and_progress_only_on_a_terminal(cli, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    _, out, err = cli("compare", "in.tflite", "in.tflite")
    assert "\x1b" not in out and err == ""
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    _, out, err = cli("compare", "in.tflite", "in.tflite")
    assert "\x1b[32m" in out and "comparing" in err and "/5" in err


CONFIG = """\
[onecc]
one-optimize=True

[one-import-tflite]
anything=goes

[one-optimize]
input_path = in.tflite ; from the importer
  output_path=out 100%.circle
# a comment
double_by_adding=True  # an inline comment
drop_tanh=False
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config(cli, folder, encoding):
    (folder / "a.cfg").write_bytes(CONFIG.replace("\n", "\r\n").rstrip().encode(encoding))
    assert cli("optimize", "--plugin", "mine.py", "--config", "a.cfg").status == 0
    assert codes("out 100%.circle") == ["ADD", "TANH", "ADD"]
    assert cli("optimize", "--plugin", "mine.py", "--config=a.cfg", "--drop_tanh", "in.tflite", "b.circle").status == 0
    assert codes("b.circle") == ["ADD", "ADD"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[one-optimize]\nverfy=True", "unknown key 'verfy'; did you mean 'verify'"),
        ("[one-optimize]\nplugin=mine.py", "unknown key 'plugin'"),
        ("[one-optimize]\nverify=perhaps", "True or False"),
        ("[one-optimize]\nverify", "line 2"),
        ("[one-optimize]\nverify=True\nverify=False", "line 3 repeats"),
        ("[onecc]\ninclude=O9\n[one-optimize]", "only O1"),
        ("[one-optimize]\ninput_path=%(nowhere)s", "refers to %(nowhere)s, which is not set"),
        ("[onecc]", "no [one-optimize] section"),
        ("verify=True", "before any [section]"),
    ],
)
def test_bad_config(cli, folder, text, message):
    (folder / "a.cfg").write_text(text)
    status, _, err = cli("optimize", "--config", "a.cfg", "in.tflite", "o.circle")
    assert status == 2 and "'a.cfg'" in err and message in err


def run_config(cli, folder, text):
    (folder / "a.cfg").write_text(text)
    done = cli("optimize", "--config", "a.cfg")
    assert done.status == 0, done.err
    return done


@pytest.mark.parametrize(
    ("lines", "written"),
    [
        ("input_path=~/in.tflite\noutput_path=~/home.circle", "home.circle"),
        ("input_path=in.tflite\noutput_path=%(input_path)s.circle", "in.tflite.circle"),
        ("stem=in\ninput_path=%(stem)s.tflite\noutput_path=%(stem)s 5%%.circle", "in 5%.circle"),
        ("input_path=in.tflite\noutput_path=%(base)s.circle\n[DEFAULT]\nbase=~/shared\nunused=1", "shared.circle"),
        ("input_path=in.tflite\noutput_path=o.circle\nfuse_instnorm=\nunroll_limit=", "o.circle"),
    ],
)
def test_config_values_are_expanded_as_in_onecc(cli, folder, monkeypatch, lines, written):
    monkeypatch.setenv("HOME", str(folder))
    assert run_config(cli, folder, f"[one-optimize]\n{lines}").err == ""
    assert (folder / written).exists()


def test_config_o1_folds_dequantize_as_ones_does(cli, folder):
    make(lambda b, x: b.op("MUL", x, b.op("DEQUANTIZE", b.constant([2, 3], "float16"))), x=[2]).save("half.circle")
    text = "[onecc]\ninclude=O1\n[one-optimize]\ninput_path=half.circle\noutput_path=o.circle\n"
    for line, expected in [("", ["MUL"]), ("fold_dequantize=False", ["DEQUANTIZE", "MUL"])]:
        run_config(cli, folder, text + line)
        assert codes("o.circle") == expected


def test_config_names_the_sections_that_it_leaves_and_spares_ones_quantizer_a_gru(cli, folder):
    text = "[onecc]\ninclude=O1\n[one-optimize]\ninput_path=keyword.tflite\noutput_path=o.circle\n[one-pack]\n"
    assert "not [one-pack]" in run_config(cli, folder, text).err
    assert "GRU" in codes("o.circle")
    assert "not [one-pack], [one-quantize]" in run_config(cli, folder, text + "[one-quantize]\n").err
    assert "GRU" not in codes("o.circle")


def test_a_suffix_may_be_in_upper_case(cli):
    for name, file_format in [("OUT.CIRCLE", "circle"), ("Out.TFLite", "tflite")]:
        assert cli("optimize", "in.tflite", name).status == 0
        assert circleopt.load(name).format == file_format
    assert cli("run", "in.tflite", "--output", "OUT.NPZ").status == 0


def test_passes(cli):
    assert [entry["name"] for entry in json.loads(cli("passes", "--json").out)] == [p.name for p in circleopt.passes()]
    assert cli("passes", "remove-deadgraph").out.startswith("* --eliminate_dead_subgraph, --remove_deadgraph\n")


def test_config_includes_o1_less_what_it_switches_off(cli, folder):
    make(lambda b, x: b.op("RELU", b.op("ADD", x, x)), x=[2]).save("relu.circle")
    text = "[onecc]\ninclude=O1\n[Environment]\nNAME=relu\n[one-optimize]\ninput_path=${NAME}.circle\n"
    text += "output_path=o.circle\n"
    for line, expected in [("", ["ADD"]), ("fuse_activation_function=False", ["ADD", "RELU"])]:
        (folder / "a.cfg").write_text(text + line)
        assert cli("optimize", "--config", "a.cfg").status == 0
        assert codes("o.circle") == expected


def test_settings_come_from_flags_and_from_a_config(cli, folder):
    make(lambda b, x, y: b.op("ADD", x, y), x=[None], y=[None]).save("any.circle")
    (folder / "a.cfg").write_text("[one-optimize]\ninput_shape=x=5 y=1\n")
    for words in (["--input-shape", "x=5", "--input_shape=y=1"], ["--config", "a.cfg"]):
        assert "changes the interface" in cli("optimize", *words, "--verify", "any.circle", "o.circle").out
        assert [tensor.shape for tensor in circleopt.load("o.circle").inputs] == [(5,), (1,)]


def test_a_gru_is_fused_and_verified(cli):
    status, out, _ = cli("optimize", "--fuse_gru", "--verify", "--strict", "keyword.tflite", "kws.circle")
    assert status == 0 and out.startswith("fuse_gru: WHILE") and "subgraphs  3 -> 1\n" in out
    assert "GRU" in codes("kws.circle")


def test_a_declined_loop_is_always_shown_and_fails_strict(cli, folder, res):
    words = ["optimize", "--fuse_gru", res / "rnn/keras3_relu.tflite", "o.circle"]
    status, out, err = cli(*words, "--strict")
    assert status == 1 and "relu" in out and "1 loop declined" in err
    assert not (folder / "o.circle").exists()
    status, out, _ = cli(*words)
    assert status == 0 and "relu" in out
