"""The self-test's work for Keras, on whichever back end it has. Runs on Python 3.5 and up."""

import importlib.util
import os
import tempfile

import numpy as np

if False:  # For the type checker only.
    from typing import Any


def train_if_on(backend: str, device: str) -> None:
    if os.environ.get("KERAS_BACKEND") == backend and importlib.util.find_spec("keras"):
        keras = importlib.import_module("keras")
        with keras.device(device):
            train(keras)


def train(keras: "Any", lstm: "Any" = None) -> None:
    """One step of a convolution and an LSTM, and then the model through a file."""
    random = np.random.RandomState(0)
    images, labels = random.rand(8, 8, 8, 1).astype("float32"), np.eye(2, dtype="float32")[random.randint(2, size=8)]
    layers = keras.layers
    start = layers.Input(shape=(8, 8, 1))
    sequence = layers.Reshape((6, 24))(layers.Conv2D(4, 3)(start))
    model = keras.models.Model(start, layers.Dense(2, activation="softmax")((lstm or layers.LSTM)(4)(sequence)))
    model.compile(optimizer="adam", loss="categorical_crossentropy")
    before = model.get_weights()[0].copy()
    loss = model.train_on_batch(images, labels)
    if not np.isfinite(loss).all() or np.array_equal(before, model.get_weights()[0]):
        raise ArithmeticError("a training step left the loss at {} or the weights unchanged".format(loss))
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.keras" if getattr(keras, "__version__", "").startswith("3.") else "model.h5")
        model.save(path)
        reloaded = keras.models.load_model(path)
    if not np.allclose(model.predict_on_batch(images), reloaded.predict_on_batch(images), atol=1e-3):
        raise ArithmeticError("the reloaded model predicts differently")
