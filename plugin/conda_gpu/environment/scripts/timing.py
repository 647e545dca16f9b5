"""Times a copy to the card, and two operations on it and on the CPU. Runs on Python 3.5 and up.

Each framework's script has `operations(card, matrix, images, kernel)`. That returns a function that copies an array to
the device, and a dict of operations by name. Each of these waits for its result, and returns the device that it ran on.
"""

import time

if False:  # For the type checker only.
    from collections.abc import Callable
    from typing import Any


def measure(framework: "Any", card: "int | None") -> "dict[str, Any]":
    import numpy as np

    random = np.random.RandomState(0)
    inputs = [random.rand(*shape).astype("float32") for shape in ((1024, 1024), (32, 32, 32, 32), (3, 3, 32, 32))]
    upload, on_card = framework.operations(card, *inputs)
    on_cpu = framework.operations(None, *inputs)[1]
    block = np.ones(1 << 23, "float32")
    return {
        "bandwidth": block.nbytes / best_of(lambda: upload(block)) / 1e9,
        "operations": {
            name: {"device": str(work()), "card_ms": 1000 * best_of(work), "cpu_ms": 1000 * best_of(on_cpu[name])}
            for name, work in sorted(on_card.items())
        },
    }


def best_of(work: "Callable[[], object]") -> float:
    """Return the seconds of the fastest of four runs. The first run also compiles and allocates."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
