"""The self-test's work for TensorFlow, 1.4 and up. Runs on Python 3.5 and up."""

import importlib.util
import os
import re
import tempfile

import numpy as np
import tensorflow as tf

if False:  # For the type checker only.
    from typing import Any

GRAPH_MODE = tf.__version__.startswith("1.")


def cards() -> "list[str]":
    if GRAPH_MODE:
        from tensorflow.python.client import device_lib

        found = [device for device in device_lib.list_local_devices() if device.device_type == "GPU"]
        names = [re.findall("name: ([^,]+)", device.physical_device_desc) for device in found]
    else:
        found = tf.config.experimental.list_physical_devices("GPU")
        details = getattr(tf.config.experimental, "get_device_details", lambda device: {})  # type: Any
        names = [[name for name in [details(device).get("device_name")] if name] for device in found]
    return [name[0] if name else "card {}".format(index) for index, name in enumerate(names)]


def train(card: "int | None") -> None:
    device = "/cpu:0" if card is None else "/gpu:{}".format(card)
    if card is not None:
        compare_with_cpu(device)
    keras = importlib.import_module("keras") if importlib.util.find_spec("keras") else tf.keras
    keras.backend.clear_session()
    random = np.random.RandomState(0)
    images, labels = random.rand(8, 8, 8, 1).astype("float32"), np.eye(2, dtype="float32")[random.randint(2, size=8)]
    with tf.device(device), tempfile.TemporaryDirectory() as folder:
        layers = keras.layers
        # From 2.0 the plain layer picks cuDNN's kernel by itself.
        lstm = getattr(layers, "CuDNNLSTM", layers.LSTM) if GRAPH_MODE and card is not None else layers.LSTM
        start = layers.Input(shape=(8, 8, 1))
        end = layers.Dense(2, activation="softmax")(lstm(4)(layers.Reshape((6, 24))(layers.Conv2D(4, 3)(start))))
        model = keras.models.Model(start, end)
        model.compile(optimizer="adam", loss="categorical_crossentropy")
        before = model.get_weights()
        loss = model.train_on_batch(images, labels)
        if not np.isfinite(loss).all() or np.array_equal(before[0], model.get_weights()[0]):
            raise ArithmeticError("a training step left the loss at {} or the weights unchanged".format(loss))
        path = os.path.join(folder, "model.keras" if keras.__version__.startswith("3.") else "model.h5")
        model.save(path)
        reloaded = keras.models.load_model(path)
        if not np.allclose(model.predict_on_batch(images), reloaded.predict_on_batch(images), atol=1e-3):
            raise ArithmeticError("the reloaded model predicts differently")


def compare_with_cpu(device: str) -> None:
    """Keras quietly moves work to the CPU, and a CUDA too old for the card returns wrong numbers with no error."""
    random = np.random.RandomState(0)
    images, kernel = random.rand(4, 16, 16, 8).astype("float32"), random.rand(3, 3, 8, 8).astype("float32")

    def compute(on: str) -> "Any":
        with tf.device(on):
            features = tf.reshape(tf.nn.conv2d(images, kernel, [1, 1, 1, 1], "SAME"), [64, -1])
            return tf.matmul(tf.tanh(features / 32), features, transpose_b=True)

    if GRAPH_MODE:
        # Without level -1, constant folding would do all of it on the CPU.
        config = tf.ConfigProto(allow_soft_placement=False)
        config.graph_options.optimizer_options.opt_level = -1
        config.graph_options.rewrite_options.constant_folding = 2
        with tf.Graph().as_default(), tf.Session(config=config) as session:
            found, expected = session.run([compute(device), compute("/cpu:0")])
    else:
        tf.config.set_soft_device_placement(False)
        try:
            found, expected = compute(device).numpy(), compute("/cpu:0").numpy()
        finally:
            tf.config.set_soft_device_placement(True)
    if not np.allclose(found, expected, rtol=1e-2):  # Ampere and later multiply with ten bits by default.
        raise ArithmeticError("a convolution gives other numbers on the card than on the CPU")
