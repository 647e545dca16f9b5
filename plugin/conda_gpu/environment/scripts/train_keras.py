"""The self-test's work for Keras, on whichever back end it has. Runs on Python 3.5 and up."""

import importlib.util
import os
import sys
import tempfile

import numpy as np

if False:  # For the type checker only.
    from typing import Any


def train_if_on(backend: str, device: str) -> None:
    """Train with Keras, if it is installed and uses this back end."""
    if chosen_backend() == backend and importlib.util.find_spec("keras"):
        keras = importlib.import_module("keras")
        with keras.device(device):
            train(keras)


def chosen_backend() -> "str | None":
    """Return the user's choice, or else the one that the environment's start-up hook makes as Keras is imported."""
    while_importing = getattr(sys.modules.get("_conda_gpu"), "WHILE_IMPORTING", {})  # type: Any
    return os.environ.get("KERAS_BACKEND") or while_importing.get("keras", {}).get("KERAS_BACKEND")


def train(keras: "Any", lstm: "Any" = None) -> None:
    """Train two models, because Keras 3 compiles a model with XLA by default only if it has no LSTM."""
    layers = keras.layers
    convolutional = [
        layers.Conv2D(16, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(8, 3),
        layers.Flatten(),
    ]
    train_model(keras, convolutional)
    train_model(keras, [layers.Conv2D(4, 3), layers.Reshape((6, 24)), (lstm or layers.LSTM)(4)])


def train_model(keras: "Any", hidden_layers: "list[Any]") -> None:
    """Train one step, and then pass the model through a file."""
    random = np.random.RandomState(0)
    images = random.rand(8, 8, 8, 1).astype("float32")
    labels = np.eye(2, dtype="float32")[random.randint(2, size=8)]
    start = features = keras.layers.Input(shape=(8, 8, 1))
    for layer in hidden_layers:
        features = layer(features)
    model = keras.models.Model(start, keras.layers.Dense(2, activation="softmax")(features))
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
