"""The self-test's work for TensorFlow, 1.4 and up. Runs on Python 3.5 and up."""

import functools
import importlib.util
import os
import re

import numpy as np
import tensorflow as tf
import train_keras

if False:  # For the type checker only.
    from typing import Any

VERSION = tuple(map(int, tf.__version__.split(".")[:2]))
GRAPH_MODE = VERSION < (2, 0)


def cards() -> "list[str]":
    if GRAPH_MODE:
        from tensorflow.python.client import device_lib

        found = [device for device in device_lib.list_local_devices() if device.device_type == "GPU"]
        matches = [re.search("name: ([^,]+)", device.physical_device_desc) for device in found]
        names = [match.group(1) if match else None for match in matches]
    else:
        found = tf.config.experimental.list_physical_devices("GPU")
        details = getattr(tf.config.experimental, "get_device_details", lambda device: {})  # type: Any
        names = [details(device).get("device_name") for device in found]
    return [name or "card {}".format(index) for index, name in enumerate(names)]


def fewest_multiprocessors(sizes: "list[int]") -> int:
    """Return the size below which TensorFlow ignores a card. By default it always takes the largest."""
    setting = os.environ.get("TF_MIN_GPU_MULTIPROCESSOR_COUNT", "")
    return int(setting) if setting.isdigit() else min(8, max(sizes))


def train(card: "int | None") -> None:
    device = "/cpu:0" if card is None else "/gpu:{}".format(card)
    if card is not None:
        compare_with_cpu(device)
    keras = importlib.import_module("keras") if importlib.util.find_spec("keras") else tf.keras
    keras.backend.clear_session()
    # From 2.0 the plain layer picks cuDNN's kernel by itself.
    lstm = getattr(keras.layers, "CuDNNLSTM", None) if GRAPH_MODE and card is not None else None
    with tf.device(device):
        train_keras.train(keras, lstm)
        if VERSION >= (2, 9):
            take_remainders()
        if VERSION >= (2, 11):  # From here the environment has ptxas.
            compiled = tf.function(lambda x: tf.reduce_sum(tf.exp(x)), jit_compile=True)
            if not np.isclose(compiled(tf.zeros(4)).numpy(), 4):
                raise ArithmeticError("a compiled function gives a wrong result")


def take_remainders() -> None:
    """Run an operation whose kernel TensorFlow compiles at first use, with libdevice."""
    for kind in ("float32", "int64"):
        remainders = tf.math.mod(tf.constant([7, 9], kind), tf.constant([4, 4], kind))
        if remainders.numpy().tolist() != [3, 1]:
            raise ArithmeticError("tf.math.mod gives a wrong result")


def compare_with_cpu(device: str) -> None:
    """Check that the card computes the same numbers as the CPU.

    Keras quietly moves work to the CPU, and a CUDA too old for the card returns wrong numbers with no error.
    """
    random = np.random.RandomState(0)
    images, kernel = random.rand(4, 16, 16, 8).astype("float32"), random.rand(3, 3, 8, 8).astype("float32")

    def compute(on: str) -> "Any":
        with tf.device(on):
            features = tf.reshape(tf.nn.conv2d(images, kernel, [1, 1, 1, 1], "SAME"), [64, -1])
            return tf.matmul(tf.tanh(features / 32), features, transpose_b=True)

    if GRAPH_MODE:
        with tf.Graph().as_default(), tf.Session(config=strict_config()) as session:
            found, expected = session.run([compute(device), compute("/cpu:0")])
    else:
        tf.config.set_soft_device_placement(False)
        try:
            found, expected = compute(device).numpy(), compute("/cpu:0").numpy()
        finally:
            tf.config.set_soft_device_placement(True)
    if not np.allclose(found, expected, rtol=1e-2):  # Ampere and later multiply with ten bits by default.
        raise ArithmeticError("a convolution gives other numbers on the card than on the CPU")


def strict_config() -> "Any":
    """Return session settings that keep work on the card. Constant folding would do all of it on the CPU."""
    config = tf.ConfigProto(allow_soft_placement=False)
    config.graph_options.optimizer_options.opt_level = -1
    config.graph_options.rewrite_options.constant_folding = 2
    return config


def operations(card: "int | None", matrix: "Any", images: "Any", kernel: "Any") -> "tuple[Any, dict[str, Any]]":
    device = "/cpu:0" if card is None else "/gpu:{}".format(card)
    works = {
        "matrix product": lambda inputs: tf.matmul(inputs[0], inputs[0]),
        "convolution": lambda inputs: tf.nn.conv2d(inputs[1], inputs[2], [1, 1, 1, 1], "SAME"),
    }  # type: dict[str, Any]
    if GRAPH_MODE:
        # A session that may not move an operation runs it where it was put, or fails.
        with tf.Graph().as_default(), tf.device(device):
            inputs = [tf.constant(each) for each in (matrix, images, kernel)]
            results = {name: work(inputs) for name, work in works.items()}
            fed = tf.placeholder("float32")
            first = fed[:1]
            session = tf.Session(config=strict_config())

        def in_session(result: "Any") -> "Any":
            return lambda: session.run(result.op) or result.device

        return lambda array: session.run(first, {fed: array}), {name: in_session(r) for name, r in results.items()}

    def eagerly(work: "Any", given: "Any") -> object:
        with tf.device(device):
            result = work(given)
            tf.reshape(result, [-1])[0].numpy()
        return result.device.rpartition("/")[2]

    with tf.device(device):
        inputs = [tf.identity(each) for each in (matrix, images, kernel)]
    timed = {name: functools.partial(eagerly, work, inputs) for name, work in works.items()}
    return functools.partial(eagerly, tf.identity), timed
