"""Make the benchmarks' Keras 3 models, with random weights: python bench/keras_models.py FOLDER."""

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
# The prefix of the files' names: the layer, whether its weights are int8, and its shapes.
FAMILIES = {
    "": ("GRU", False, list(SHAPES)),
    "lstm_": ("LSTM", False, ["activity", "denoise", "keyword", "text"]),
    "gru8_": ("GRU", True, ["denoise", "keyword", "text"]),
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
    for prefix, (kind, has_int8_weights, names) in FAMILIES.items():
        for name in names:
            batch, steps, inputs, units, sequences = SHAPES[name]
            layer = getattr(keras.layers, kind)(units, return_sequences=sequences, bias_initializer="random_normal")
            model = keras.Sequential([keras.Input((steps, inputs), batch_size=batch), layer])
            converter = tf.lite.TFLiteConverter.from_keras_model(model)
            converter.optimizations = [tf.lite.Optimize.DEFAULT] if has_int8_weights else []
            (folder / f"{prefix}{name}.tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    main()
