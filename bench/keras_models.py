"""Make the benchmark's six Keras 3 GRU models, with random weights: python bench/keras_models.py FOLDER."""

import argparse
from pathlib import Path

# name: batch, steps, inputs, units, return_sequences
SHAPES = {
    "activity": (1, 128, 9, 32, True),
    "batch": (16, 50, 64, 256, False),
    "denoise": (1, 100, 161, 256, True),
    "keyword": (1, 49, 40, 64, False),
    "long": (1, 1000, 16, 64, True),
    "text": (1, 256, 128, 128, True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    try:
        import keras
        import tensorflow as tf
    except ImportError as error:
        parser.error(f"making the models needs TensorFlow ({error}): pip install tensorflow")

    folder.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)
    for name, (batch, steps, inputs, units, sequences) in SHAPES.items():
        layer = keras.layers.GRU(units, return_sequences=sequences, bias_initializer="random_normal")
        model = keras.Sequential([keras.Input((steps, inputs), batch_size=batch), layer])
        (folder / f"{name}.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())


if __name__ == "__main__":
    main()
