"""A runner for `--runtime command:...`. It uses circleopt's interpreter where yours would talk to a board.

circleopt optimize -O1 --verify --runtime "command:python run_model.py" in.tflite out.circle
"""

import json
import sys
from pathlib import Path

import numpy as np

import circleopt


def main(model_path: Path, folder: Path) -> None:
    manifest = json.loads((folder / "manifest.json").read_text("utf-8"))
    interpreter = circleopt.Interpreter(circleopt.load(model_path))
    for sample, shapes in enumerate(manifest["samples"]):
        inputs = [
            np.fromfile(folder / f"input_{sample}_{position}.bin", described["dtype"]).reshape(shape)
            for position, (described, shape) in enumerate(zip(manifest["inputs"], shapes, strict=True))
        ]
        for position, output in enumerate(interpreter.run(inputs)):
            output.tofile(folder / f"output_{sample}_{position}.bin")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
