"""The self-test's work for popular GPU packages, with a function for each module. Runs on Python 3.5 and up.

Many of them fall back to the CPU without raising, so each function checks where its work ran. The work for the
extensions of a framework is in extension_work.py.
"""

import ctypes
import json
import re
import sys
import tempfile
from importlib import import_module

import extension_work
from outcomes import Fault, Unproven, expect_gpu, expect_right

if False:  # For the type checker only.
    from typing import Any

ABOUT_CUDA = re.compile(
    r"(?i)cuda|cudnn|cublas|nvrtc|ptx|kernel image|device function|\bgpus?\b"
    r"|nvcc|nvvm|compiler|ninja|error building extension|active drivers"
    r"|undefined symbol|cannot open shared object|DLL load failed"
)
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
    module = import_module("ctranslate2")
    expect_gpu(module.get_cuda_device_count() > card)
    run_language_model(module, "cuda", card)


def run_language_model(module: "Any", device: str, card: int) -> None:
    """Write a model of one layer for ctranslate2, and generate a token. Only a model makes it open cuBLAS."""
    numpy = import_module("numpy")
    spec = import_module("ctranslate2.specs").TransformerDecoderModelSpec.from_config(1, 1)
    decoder, layer = spec.decoder, spec.decoder.layer[0]
    for part in decoder.embeddings, decoder.projection, layer.ffn.linear_0, layer.ffn.linear_1:
        part.weight = numpy.eye(8, dtype="float32")
    layer.self_attention.linear[0].weight = numpy.zeros((24, 8), "float32")
    layer.self_attention.linear[1].weight = numpy.zeros((8, 8), "float32")
    for norm in decoder.layer_norm, layer.self_attention.layer_norm, layer.ffn.layer_norm:
        norm.gamma, norm.beta = numpy.ones(8, "float32"), numpy.zeros(8, "float32")
    spec.register_vocabulary(["<unk>", "<s>", "</s>", "a", "b", "c", "d", "e"])
    spec.validate()
    with tempfile.TemporaryDirectory() as folder:
        spec.save(folder)
        generator = module.Generator(folder, device=device, device_index=card)
    expect_gpu(generator.device == device)
    # With these weights, the model repeats its input.
    expect_right(generator.generate_batch([["b"]], max_length=2)[0].sequences[0][-1] == "b")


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


def lightgbm(card: int) -> None:
    """Train on the card. LightGBM raises if it cannot."""
    module = import_module("lightgbm")
    rows = import_module("numpy").arange(200.0).reshape(100, 2)
    settings = {"device_type": "cuda", "gpu_device_id": card, "verbose": -1}
    low, high = module.train(settings, module.Dataset(rows, rows[:, 0]), 2).predict(rows[[0, -1]])
    expect_right(low < high)


def catboost(card: int) -> None:
    """Train on the card. CatBoost raises if it cannot. By default it would reserve nearly all of the memory."""
    rows = import_module("numpy").arange(200.0).reshape(100, 2)
    model = import_module("catboost").CatBoostRegressor(
        iterations=2, task_type="GPU", devices=str(card), gpu_ram_part=0.2, verbose=False, allow_writing_files=False
    )
    low, high = model.fit(rows, rows[:, 0]).predict(rows[[0, -1]])
    expect_right(low < high)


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


def numba_cuda(card: int) -> None:
    cuda = import_module("numba.cuda")

    def store(values: "Any") -> None:
        values[0] = 3

    cuda.select_device(card)
    values = cuda.to_device(import_module("numpy").zeros(1))
    expect_gpu(hasattr(values, "__cuda_array_interface__"))  # Numba's simulator runs on the CPU, and has none.
    cuda.jit(store)[1, 1](values)
    expect_right(values.copy_to_host()[0] == 3)


def pycuda(card: int) -> None:
    """Double an array on the card. PyCUDA compiles that kernel with nvcc."""
    driver = import_module("pycuda.driver")
    driver.init()
    context = driver.Device(card).make_context()
    try:
        values = import_module("pycuda.gpuarray").to_gpu(import_module("numpy").ones(4, "float32"))
        expect_right((values * 2).get()[0] == 2)
    finally:
        context.pop()


def tensorrt(card: int) -> None:
    """Build an engine and load it. The builder chooses its kernels by running them on the current card."""
    module = import_module("tensorrt")
    select_card(card)
    logger = module.Logger()
    try:
        builder = module.Builder(logger)
    except TypeError:  # pybind11's error for a constructor that failed. The logger has printed why.
        raise RuntimeError("TensorRT could not start CUDA") from None
    explicit_batch = 1 if int(module.__version__.partition(".")[0]) < 10 else 0
    network = builder.create_network(explicit_batch)
    layer = network.add_activation(network.add_input("x", module.float32, (1, 4)), module.ActivationType.RELU)
    network.mark_output(layer.get_output(0))
    engine = builder.build_serialized_network(network, builder.create_builder_config())
    if engine is None or module.Runtime(logger).deserialize_cuda_engine(engine) is None:
        raise RuntimeError("TensorRT could not build an engine for the GPU")


def llama_cpp(card: int) -> None:
    module = import_module("llama_cpp")
    module.llama_backend_init()
    expect_gpu(module.llama_supports_gpu_offload())
    add_with_ggml(import_module("llama_cpp.llama_cpp")._lib, "CUDA{}".format(card))


def add_with_ggml(llama: ctypes.CDLL, device: str) -> None:
    """Add two numbers with ggml, the library that holds llama.cpp's kernels. llama.cpp itself would need a model."""
    # Windows does not look for a function in the libraries that a DLL links to.
    libraries = [ctypes.CDLL(name) for name in ("ggml.dll", "ggml-base.dll")] if sys.platform == "win32" else [llama]

    def call(name: str, *arguments: object) -> ctypes.c_void_p:
        function = next((each for each in libraries if hasattr(each, name)), llama)[name]
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    class Parameters(ctypes.Structure):
        _fields_ = (("size", ctypes.c_size_t), ("buffer", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))

    backend = call("ggml_backend_init_by_name", device.encode(), None)
    expect_gpu(backend)
    context = call("ggml_init", Parameters(1 << 22, None, True))
    given = call("ggml_new_tensor_1d", context, 0, ctypes.c_int64(1))  # Type 0 is float32.
    total = call("ggml_add", context, given, given)
    graph = call("ggml_new_graph", context)
    call("ggml_build_forward_expand", graph, total)
    if not call("ggml_backend_alloc_ctx_tensors", context, backend):
        raise MemoryError("CUDA error: out of memory")
    value = ctypes.c_float(1.5)
    place = ctypes.byref(value), ctypes.c_size_t(0), ctypes.c_size_t(4)
    call("ggml_backend_tensor_set", given, *place)
    call("ggml_backend_graph_compute", backend, graph)
    call("ggml_backend_tensor_get", total, *place)
    expect_right(value.value == 3)


WORK = {
    work.__name__: work
    for work in (
        onnxruntime,
        ctranslate2,
        xgboost,
        lightgbm,
        catboost,
        faiss,
        cudf,
        paddle,
        mxnet,
        numba_cuda,
        pycuda,
        tensorrt,
        llama_cpp,
        *extension_work.WORK,
    )
}
