"""The self-test's work for popular GPU wheels, with a function for each module. Runs on Python 3.5 and up.

Many of them fall back to the CPU without raising, so each function checks where its work ran.
"""

import ctypes
import json
import re
import sys
from importlib import import_module

from outcomes import Fault, Unproven

if False:  # For the type checker only.
    from typing import Any

ABOUT_CUDA = re.compile(r"(?i)cuda|cudnn|cublas|nvrtc|ptx|kernel image|device function|\bgpu\b")
# These come from a release whose interface differs, even where they quote a name with "cuda" in it.
ABOUT_THE_INTERFACE = (AttributeError, TypeError, LookupError)


def run(module: str, card: int) -> None:
    """Do a module's work on a card. An error fails the step only if it is clearly about CUDA."""
    try:
        WORK[module](card)
    except (Fault, Unproven):
        raise
    except Exception as error:
        differs = isinstance(error, ABOUT_THE_INTERFACE) or re.match("No module named|cannot import name", str(error))
        if ABOUT_CUDA.search(str(error)) and not differs:
            raise
        said = str(error).strip().partition("\n")[0][:200]
        raise Unproven("the test does not suit this release: {}: {}".format(type(error).__name__, said)) from None


def unknown() -> None:
    raise Unproven("conda-gpu has no work to give it")


def expect_gpu(used: object) -> None:
    # A plain error, unlike a Fault, has its cause looked up in what the package printed.
    if not used:
        raise RuntimeError("it fell back to the CPU, and did not use the GPU")


def expect_right(right: object) -> None:
    if not right:
        raise ArithmeticError("the GPU gave a wrong result")


def onnxruntime(card: int) -> None:
    model = import_module("onnxruntime.datasets").get_example("sigmoid.onnx")
    session = import_module("onnxruntime").InferenceSession(
        model, providers=[("CUDAExecutionProvider", {"device_id": card})]
    )
    expect_gpu("CUDAExecutionProvider" in session.get_providers())
    session.disable_fallback()
    given = session.get_inputs()[0]
    (result,) = session.run(None, {given.name: import_module("numpy").zeros(given.shape, "float32")})
    expect_right(abs(result.mean() - 0.5) < 0.01)


def ctranslate2(card: int) -> None:
    """Convert an array on the card. Anything more needs a model. Its arrays go to the current card."""
    module = import_module("ctranslate2")
    expect_gpu(module.get_cuda_device_count() > card)
    select_card(card)
    values = module.StorageView.from_array(import_module("numpy").ones(4, "float32")).to_device(module.Device.cuda)
    expect_gpu(values.device == "cuda")
    if values.device_index != card:
        raise Unproven("only a model can choose this card")
    back = values.to(module.DataType.float16).to(module.DataType.float32).to_device(module.Device.cpu)
    expect_right(import_module("numpy").asarray(back).sum() == 4)


def select_card(card: int) -> None:
    """Make a card's primary context the current one, which every copy of CUDA's runtime then uses."""
    if card:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        context = ctypes.c_void_p()
        if not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), card):
            driver.cuCtxSetCurrent(context)


def xgboost(card: int) -> None:
    module = import_module("xgboost")
    rows = import_module("numpy").eye(8)
    data = module.DMatrix(rows, rows[0])
    if int(module.__version__.partition(".")[0]) < 2:  # This method raises if it cannot use the card.
        module.train({"tree_method": "gpu_hist", "gpu_id": card}, data, 2)
        return
    booster = module.train({"tree_method": "hist", "device": "cuda:{}".format(card)}, data, 2)
    expect_gpu(json.loads(booster.save_config())["learner"]["generic_param"]["device"].startswith("cuda"))


def faiss(card: int) -> None:
    module = import_module("faiss")
    expect_gpu(module.get_num_gpus() > card)
    resources = module.StandardGpuResources()
    resources.noTempMemory()  # It would otherwise reserve over a gigabyte.
    index = module.index_cpu_to_gpu(resources, card, module.IndexFlatL2(4))
    points = import_module("numpy").eye(4, dtype="float32")
    index.add(points)
    expect_right(index.search(points, 1)[1][2][0] == 2)


def cudf(card: int) -> None:
    if card:
        raise Unproven("cuDF uses one card in each process")
    expect_right(import_module("cudf").Series([1, 2]).sum() == 3)


def paddle(card: int) -> None:
    module = import_module("paddle")
    module.set_device("gpu:{}".format(card))
    result = module.nn.Conv2D(1, 1, 3)(module.ones([1, 1, 8, 8]))
    expect_gpu(result.place.is_gpu_place())
    result.numpy()


def mxnet(card: int) -> None:
    module = import_module("mxnet")
    layer = module.gluon.nn.Conv2D(1, 3)
    layer.initialize(ctx=module.gpu(card))
    layer(module.nd.ones((1, 1, 8, 8), module.gpu(card))).asnumpy()


def ones(card: int, *shape: int) -> "Any":
    """Make a card PyTorch's current one, and return a half-precision tensor on it."""
    torch = import_module("torch")
    torch.cuda.set_device(card)
    return torch.ones(*shape, device="cuda", dtype=torch.float16)


def expect_ones(tensor: "Any") -> None:
    """Check a tensor that should be all ones. Reading it waits for the kernel, and raises any error of the kernel."""
    expect_gpu(tensor.is_cuda)
    expect_right(abs(tensor.float().mean().item() - 1) < 0.05)


def xformers(card: int) -> None:
    values = ones(card, 1, 128, 4, 64)
    expect_ones(import_module("xformers.ops").memory_efficient_attention(values, values, values))


def flash_attn(card: int) -> None:
    values = ones(card, 1, 128, 4, 64)
    expect_ones(import_module("flash_attn").flash_attn_func(values, values, values))


def bitsandbytes(card: int) -> None:
    functional = import_module("bitsandbytes.functional")
    packed, state = functional.quantize_4bit(ones(card, 64, 64))
    expect_ones(functional.dequantize_4bit(packed, state))


def vllm(card: int) -> None:
    values = ones(card, 8, 64)
    result = values * 0
    import_module("vllm._custom_ops").rms_norm(result, values, values[0], 1e-6)
    expect_ones(result)


WORK = {
    work.__name__: work
    for work in (
        onnxruntime,
        ctranslate2,
        xgboost,
        faiss,
        cudf,
        paddle,
        mxnet,
        xformers,
        flash_attn,
        bitsandbytes,
        vllm,
    )
}
