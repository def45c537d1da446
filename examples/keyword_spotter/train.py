"""Trains the keyword spotter in Keras, and converts it with TensorFlow's own converter.

It writes keyword.tflite into the current folder, and needs TensorFlow and espeak-ng.
"""

from pathlib import Path

import keras
import speech
import tensorflow as tf

EPOCHS = 20
BATCH = 64


def network(batch: int | None) -> keras.Model:
    """An ordinary network of whole clips: nothing in it is written for streaming."""
    layers = [
        keras.Input((speech.FRAMES, speech.BANDS), batch, name="features"),
        keras.layers.Conv1D(32, 5, strides=2, use_bias=False),
        keras.layers.BatchNormalization(momentum=0.9),
        keras.layers.ReLU(),
        keras.layers.GRU(48),
        keras.layers.Dense(len(speech.CLASSES), activation="softmax"),
    ]
    return keras.Sequential(layers)


def main() -> None:
    """Synthesizes the speech, trains, and writes the model."""
    clips, labels = speech.make_clips(speech.TRAINING_VOICES, takes=5, copies=7, seed=0)
    test_clips, test_labels = speech.make_clips(speech.TEST_VOICES, takes=4, copies=5, seed=1)

    keras.utils.set_random_seed(0)
    model = network(batch=None)
    rate = keras.optimizers.schedules.CosineDecay(0.01, EPOCHS * len(clips) // BATCH)
    model.compile(keras.optimizers.Adam(rate, clipnorm=1), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(clips, labels, BATCH, EPOCHS, verbose=2)
    _, accuracy = model.evaluate(test_clips, test_labels, batch_size=250, verbose=0)
    print(f"Keras: {accuracy:.1%} of {len(test_clips)} clips by voices that it has not heard")

    # The converter takes a GRU without TensorFlow's own operators only if the batch size is known.
    single = network(batch=1)
    single.set_weights(model.get_weights())
    Path("keyword.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(single).convert())


if __name__ == "__main__":
    main()
