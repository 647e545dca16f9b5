"""The self-test's work for popular extensions of a framework, one function a module. Runs on Python 3.5 and up."""

from importlib import import_module

from outcomes import Fault, Unproven, expect_gpu, expect_right

if False:  # For the type checker only.
    from typing import Any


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


def torch_scatter(card: int) -> None:
    """Take a maximum. A sum would be done by PyTorch itself."""
    values = ones(card, 4).float()
    expect_ones(import_module("torch_scatter").scatter_max(values, (values * 0).long())[0])


def mmcv(card: int) -> None:
    try:
        operations = import_module("mmcv.ops")
    except ImportError as error:
        if error.name == "mmcv._ext":
            raise Fault("cpu-build", "This mmcv has no compiled operations") from None
        raise
    box = ones(card, 1, 5).float()
    expect_ones(operations.box_iou_rotated(box, box))


def detectron2(card: int) -> None:
    """Compare rotated boxes. The work on upright ones would be done by torchvision."""
    box = ones(card, 1, 5).float()
    expect_ones(import_module("detectron2.layers.rotated_boxes").pairwise_iou_rotated(box, box))


def deepspeed(card: int) -> None:
    """Take a step of the fused optimizer. Unless it was built ahead, DeepSpeed compiles it now with nvcc."""
    expect_gpu(import_module("deepspeed").get_accelerator().device_name() == "cuda")
    weights = (ones(card, 4).float() * 2).requires_grad_()
    weights.grad = ones(card, 4).float()
    import_module("deepspeed.ops.adam").FusedAdam([weights], lr=1.0).step()
    expect_ones(weights)


def spconv(card: int) -> None:
    module = import_module("spconv.pytorch")
    features = ones(card, 1, 16).float()
    points = module.SparseConvTensor(features, ones(card, 1, 4).int() * 0, [8, 8, 8], 1)
    layer = module.SubMConv3d(16, 16, 3, bias=False).to(features.device)
    layer.weight.data.fill_(1 / 16)
    expect_ones(layer(points).features)


def triton(card: int) -> None:
    """Compile a kernel and run it. Triton also builds its launcher, with the C compiler."""
    values = ones(card, 64).float() * 0
    import_module("triton_kernel").fill[(1,)](values)
    expect_ones(values)


def torchao(card: int) -> None:
    """Quantize a layer and run it. torchao's compiled kernels are for a few cards only, and are not tried."""
    module = import_module("torchao.quantization")
    values = ones(card, 32, 64).float()
    layer = import_module("torch").nn.Linear(64, 64, bias=False).to(values.device)
    layer.weight.data.fill_(1 / 64)
    module.quantize_(layer, (getattr(module, "Int8WeightOnlyConfig", None) or module.int8_weight_only)())
    expect_ones(layer(values))


def torchcodec(card: int) -> None:
    frames = ones(card, 4, 3, 256, 256).byte()
    clip = import_module("torchcodec.encoders").VideoEncoder(frames.cpu(), frame_rate=4).to_tensor(format="mp4")
    decoder = import_module("torchcodec.decoders").VideoDecoder(clip, device=str(frames.device))
    expect_gpu(decoder[0].is_cuda)
    # That depends on the card's decoder and on the codec that this FFmpeg chose, so it is no fault of the environment.
    if getattr(decoder, "cpu_fallback", False):
        raise Unproven("the test's clip was decoded on the CPU: {}".format(decoder.cpu_fallback))


def tensorflow_addons(card: int) -> None:
    tensorflow = import_module("tensorflow")
    tensorflow.config.set_soft_device_placement(False)
    with tensorflow.device("GPU:{}".format(card)):
        image, points = tensorflow.ones((1, 4, 4, 1)), tensorflow.ones((1, 2, 2))
        result = import_module("tensorflow_addons").image.resampler(image, points)
    expect_gpu(result.device.endswith("GPU:{}".format(card)))
    expect_right(abs(result.numpy().mean() - 1) < 0.05)


WORK = (
    xformers,
    flash_attn,
    bitsandbytes,
    vllm,
    torch_scatter,
    mmcv,
    detectron2,
    deepspeed,
    spconv,
    triton,
    torchao,
    torchcodec,
    tensorflow_addons,
)
