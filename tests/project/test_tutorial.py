"""The commands of docs/tutorial.md run as they are written, on a quarter of its test clips, and keep its promises."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from helpers import ROOT
from helpers.boards import needs_boards

COMMANDS = "".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.S | re.M))


@needs_boards
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")
def test_the_keyword_spotter_reaches_the_board(cli, tmp_path, monkeypatch):
    pytest.importorskip("tflite_micro")
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/keyword_spotter", tmp_path / "example"))
    printed = ""
    for program, *words in map(shlex.split, COMMANDS.replace("speech.py", "speech.py --takes 1").splitlines()):
        if program == "circleopt":
            done = cli(*words)
            assert done.status == 0, done.err
        else:
            command = [sys.executable if program == "python" else program, *words]
            printed += subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=300)

    rows = re.findall(r"^\| (\w+)\.tflite \| ([\d.]+)% \| .* \| ([\d,]+) \|$", printed, re.M)
    accuracy = {name: float(percent) for name, percent, _ in rows}
    right, clips = map(int, re.search(r"(\d+) of (\d+) clips right", printed).groups())
    assert clips == 250 and accuracy["keyword"] > 85
    assert accuracy["unrolled"] == accuracy["loop"] == accuracy["stream"] == accuracy["keyword"]
    assert min(accuracy["stream_int8"], 100 * right / clips) >= accuracy["keyword"] - 1
    assert rows[-1][0] == "stream_int8" and int(rows[-1][2].replace(",", "")) <= 16_000
