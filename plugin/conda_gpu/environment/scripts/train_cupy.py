"""The self-test's work for CuPy, 8 and up."""

import importlib

import cupy
import numpy as np

if False:  # For the type checker only.
    from typing import Any

# With the header that half-precision arrays need, which CuPy takes from the toolkit.
KERNEL = """
#include <cuda_fp16.h>
extern "C" __global__ void twice(float *x) { x[threadIdx.x] = 2 * __half2float(__float2half(x[threadIdx.x])); }
"""


def cards() -> "list[str]":
    runtime = cupy.cuda.runtime
    return [runtime.getDeviceProperties(index)["name"].decode() for index in range(runtime.getDeviceCount())]


def train(card: "int | None") -> None:
    if card is None:
        compile_only()
        return
    with cupy.cuda.Device(card):
        values = cupy.arange(4, dtype="float32")
        cupy.RawKernel(KERNEL, "twice")((1,), (4,), (values,))
        matrix = np.random.RandomState(0).rand(8, 8).astype("float32")
        on_card = cupy.asarray(matrix)
        convolve = importlib.import_module("cupyx.scipy.ndimage").convolve
        found = [
            values,
            convolve(on_card, cupy.full((1, 1), 2, "float32")),
            on_card.dot(on_card),
            cupy.fft.fft(on_card),
        ]
        expected = [[0, 2, 4, 6], 2 * matrix, matrix.dot(matrix), np.fft.fft(matrix)]
        if not all(np.allclose(cupy.asnumpy(a), b, atol=1e-2) for a, b in zip(found, expected)):  # noqa: B905
            raise ArithmeticError("the card gives other numbers than the CPU")


def compile_only() -> None:
    """Compile a kernel with NVRTC, which needs no driver."""
    nvrtc = importlib.import_module("cupy_backends.cuda.libs.nvrtc")
    program = nvrtc.createProgram("__global__ void nothing() {}", "nothing.cu", [], [])
    nvrtc.compileProgram(program, [])
    if not nvrtc.getPTX(program):
        raise RuntimeError("NVRTC compiled a kernel to nothing")


def operations(card: "int | None", matrix: "Any", images: "Any", kernel: "Any") -> "tuple[Any, dict[str, Any]]":
    """Return the operations to time. There is no convolution, because NumPy does the CPU's side and has none."""
    arrays = np if card is None else cupy  # type: Any
    if card is not None:
        cupy.cuda.Device(card).use()

    def done(array: "Any") -> object:
        if card is None:
            return "cpu"
        array.device.synchronize()
        return array.device

    matrix = arrays.asarray(matrix)
    return lambda array: done(arrays.asarray(array)), {
        "matrix product": lambda: done(matrix.dot(matrix)),
        "Fourier transform": lambda: done(arrays.fft.fft(matrix)),
    }
