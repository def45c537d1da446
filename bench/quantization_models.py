"""Builds the models of bench/quantization.py with Keras, and quantizes them with TensorFlow's converter.

    python bench/quantization_models.py FOLDER

It needs TensorFlow, and not circleopt. The weights are random and seeded. For each model, FOLDER gets NAME.tflite,
NAME.npz with the samples, and NAME.MODE.tflite for each mode, or NAME.MODE.failed with the converter's complaint.
"""

import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

MODES = ("int8", "int16", "dynamic")
CALIBRATION_SAMPLES, TEST_SAMPLES = 100, 200


def normalized(x, activation="relu"):
    return layers.Activation(activation)(layers.BatchNormalization()(x))


def dense(x):
    for units in (128, 64):
        x = layers.Dense(units, "relu")(x)
    return layers.Dense(16)(x)


def separable(x):
    x = normalized(layers.Conv2D(32, (5, 3), 2, "same")(x))
    for _ in range(3):
        x = normalized(layers.DepthwiseConv2D(3, padding="same")(x), "relu6")
        x = normalized(layers.Conv2D(32, 1)(x), "relu6")
    return layers.Dense(12, "softmax")(layers.GlobalAveragePooling2D()(x))


def residual(x):
    x = normalized(layers.Conv2D(16, 3, padding="same")(x))
    for _ in range(2):
        y = normalized(layers.Conv2D(16, 3, padding="same")(x))
        y = layers.BatchNormalization()(layers.Conv2D(16, 3, padding="same")(y))
        x = layers.AveragePooling2D(2)(layers.ReLU()(x + y))
    return layers.Dense(10)(layers.Flatten()(x))


def unet(x):
    skip = layers.Conv2D(8, 3, padding="same", activation="relu")(x)
    x = layers.LeakyReLU(0.2)(layers.Conv2D(16, 3, padding="same")(layers.MaxPooling2D()(skip)))
    x = layers.Conv2DTranspose(8, 2, 2, activation="relu")(x)
    return layers.Conv2D(2, 3, padding="same", activation="sigmoid")(layers.Concatenate()([x, skip]))


def attention(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
    return x + layers.Dense(32)(layers.Dense(64, "relu")(x))


def gru(**options):
    return lambda x: layers.Dense(12)(layers.GRU(32, **options)(x))


MODELS = {
    "dense": ((64,), dense),
    "separable": ((25, 10, 1), separable),
    "residual": ((16, 16, 3), residual),
    "unet": ((16, 16, 3), unet),
    "attention": ((12, 32), attention),
    "gru_unrolled": ((16, 20), gru(unroll=True)),
    "gru_loop": ((16, 20), gru()),
    "gru_sequence": ((16, 20), gru(return_sequences=True)),
}


def build(name):
    """Keras starts with zero biases and normalizations that do nothing, which would flatter any quantizer."""
    shape, body = MODELS[name]
    keras.utils.set_random_seed(0)
    x = keras.Input(shape, batch_size=1)
    model = keras.Model(x, body(x))
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("bias", "beta", "moving_mean"):
            weight.assign(rng.normal(0, 0.1, weight.shape))
        elif weight.name in ("gamma", "moving_variance"):
            weight.assign(rng.lognormal(0.3 if weight.name == "gamma" else -0.3, 0.3, weight.shape))
    samples = rng.normal(size=(CALIBRATION_SAMPLES + TEST_SAMPLES, 1, *shape)).astype(np.float32)
    return model, samples[:CALIBRATION_SAMPLES], samples[CALIBRATION_SAMPLES:]


def convert(model, mode, samples):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if mode:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if mode in ("int8", "int16"):
        converter.representative_dataset = lambda: ([sample] for sample in samples)
    if mode == "int16":
        sets = tf.lite.OpsSet
        integer = sets.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [integer, sets.TFLITE_BUILTINS]
    return converter.convert()


def convert_missing(folder):
    for name in MODELS:
        model, calibration, test = build(name)
        if not (folder / f"{name}.tflite").exists():
            np.savez(folder / f"{name}.npz", calibration=calibration, test=test)
            (folder / f"{name}.tflite").write_bytes(convert(model, None, ()))
        for mode in MODES:
            result, failure = folder / f"{name}.{mode}.tflite", folder / f"{name}.{mode}.failed"
            if result.exists() or failure.exists():
                continue
            failure.write_text("crashes")  # what remains if the process dies
            try:
                result.write_bytes(convert(model, mode, calibration))
                failure.unlink()
            except KeyboardInterrupt:
                failure.unlink()
                raise
            except Exception as error:
                failure.write_text(f"raises {type(error).__name__}")
    (folder / "version.txt").write_text(tf.__version__)


def main(folder):
    """The converter can take its process down, so a child does the work, and another goes on where it died."""
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        before = set(folder.iterdir())
        if subprocess.run([sys.executable, __file__, folder, "--child"], check=False).returncode == 0:
            return
        if set(folder.iterdir()) == before:
            sys.exit("the conversion makes no progress")


if __name__ == "__main__":
    (convert_missing if "--child" in sys.argv else main)(Path(sys.argv[1]))
