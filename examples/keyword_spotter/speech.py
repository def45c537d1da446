"""Synthesizes spoken keywords with espeak-ng, and turns them into clips of log-mel frames.

It writes calibration.npy, test.npy and labels.npy into the current folder.
"""

import argparse
import io
import shutil
import subprocess
import sys
import wave
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

KEYWORDS = ["yes", "no", "up", "down", "left", "right", "stop", "go"]
CLASSES = [*KEYWORDS, "other", "noise"]
OTHER_WORDS = ["one", "two", "three", "four", "five", "six", "bed", "cat", "dog", "house", "tree", "wow", "top"]

ACCENTS = ["en-us", "en-gb", "en-gb-scotland", "en-gb-x-rp", "en-029"]
# The network is tested on voices that it has never heard.
TRAINING_VOICES = ["m1", "m2", "m3", "m4", "m5", "m7", "f1", "f2", "f4", "f5", "klatt", "klatt3", "croak", "Annie"]
TEST_VOICES = ["m6", "m8", "f3", "klatt2", "linda"]

RATE = 22050  # espeak-ng's samples a second
HOP = 441  # 20 ms
WINDOW = 1024
FRAMES = 48
BANDS = 20
SAMPLES = (FRAMES - 1) * HOP + WINDOW


def say(word: str, voice: str, rng: np.random.Generator) -> Floats:
    """The word at a random speed and pitch, without the silence around it, at a peak of 1."""
    accent, speed, pitch = rng.choice(ACCENTS), rng.integers(130, 220), rng.integers(25, 75)
    options = ["-v", f"{accent}+{voice}", "-s", str(speed), "-p", str(pitch)]
    recording = subprocess.run(["espeak-ng", "--stdout", *options, word], capture_output=True, check=True).stdout
    with wave.open(io.BytesIO(recording)) as file:
        sound = np.frombuffer(file.readframes(2 * RATE), np.int16).astype(np.float32)
    sound /= np.abs(sound).max()
    loud = np.flatnonzero(np.abs(sound) > 0.02)
    return sound[loud[0] : loud[-1]][:SAMPLES]


def mel_filters() -> Floats:
    """Triangular filters between 80 and 7,000 Hz, as a matrix from the bins of the FFT to the bands."""
    edges = 700 * (np.geomspace(1 + 80 / 700, 1 + 7000 / 700, BANDS + 2) - 1)
    bins = np.fft.rfftfreq(WINDOW, 1 / RATE)
    return np.stack([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)], 1).astype(np.float32)


FILTERS = mel_filters()
TAPER = np.hanning(WINDOW).astype(np.float32)


def log_mel(sound: Floats) -> Floats:
    """[FRAMES, BANDS], scaled to lie roughly between -2 and 2."""
    windows = np.lib.stride_tricks.sliding_window_view(sound, WINDOW)[::HOP]
    energies = np.abs(np.fft.rfft(windows * TAPER)) ** 2 @ FILTERS
    return (np.log(energies + 1e-3) / 4).astype(np.float32)


def in_noise(word: Floats, rng: np.random.Generator) -> Floats:
    """One second of white noise, with the word at a random place and loudness."""
    sound = rng.standard_normal(SAMPLES, np.float32) * np.float32(10 ** rng.uniform(-2.7, -1.3))
    start = rng.integers(SAMPLES - len(word) + 1)
    sound[start : start + len(word)] += word * rng.uniform(0.2, 0.8)
    return sound


def make_clips(voices: Sequence[str], takes: int, copies: int, seed: int) -> tuple[Floats, NDArray[np.int32]]:
    """Shuffled clips and their classes. A voice says a class `takes` times, and a take is in `copies` clips."""
    if not shutil.which("espeak-ng"):
        sys.exit("espeak-ng is not installed; Debian's package has that name")
    rng = np.random.default_rng(seed)
    clips, labels = [], []
    for voice in list(voices) * takes:
        for label, name in enumerate(CLASSES):
            word = rng.choice(OTHER_WORDS) if name == "other" else name
            sound = np.zeros(0, np.float32) if name == "noise" else say(word, voice, rng)
            clips += [log_mel(in_noise(sound, rng)) for _ in range(copies)]
            labels += [label] * copies
    order = rng.permutation(len(clips))
    return np.stack(clips)[order], np.array(labels, np.int32)[order]


def main() -> None:
    """Calibration takes the voices of training, and the test takes others."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--takes", type=int, default=4, help="how often each test voice says each word (default: 4)")
    takes = parser.parse_args().takes
    calibration, _ = make_clips(TRAINING_VOICES, takes=1, copies=1, seed=2)
    test, labels = make_clips(TEST_VOICES, takes, copies=5, seed=1)
    for name, array in ("calibration", calibration), ("test", test), ("labels", labels):
        np.save(f"{name}.npy", array)
    print(f"wrote {len(calibration)} clips for calibration and {len(test)} for the test")


if __name__ == "__main__":
    main()
