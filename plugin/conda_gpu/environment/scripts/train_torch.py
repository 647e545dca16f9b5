"""The self-test's work for PyTorch, 1.1 and up."""

import importlib.util
import io
import sys

import numpy as np
import torch
import train_keras
from outcomes import Fault, Unproven

if False:  # For the type checker only.
    from typing import Any


def cards() -> "list[str]":
    if not torch.version.cuda:
        raise RuntimeError("this is a CPU build of PyTorch")
    torch.cuda.init()  # Unlike is_available, it says what is wrong.
    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def build() -> "torch.nn.ModuleList":
    return torch.nn.ModuleList([torch.nn.Conv2d(1, 4, 3), torch.nn.LSTM(24, 4), torch.nn.Linear(4, 2)])


def forward(model: "torch.nn.ModuleList", images: "torch.Tensor") -> "torch.Tensor":
    convolution, lstm, dense = model
    return dense(lstm(convolution(images).permute(2, 0, 1, 3).reshape(6, -1, 24))[0][-1])


def device_of(card: "int | None") -> str:
    return "cpu" if card is None else "cuda:{}".format(card)


def train(card: "int | None") -> None:
    device = device_of(card)
    torch.manual_seed(0)
    model = build()
    images = torch.rand(8, 1, 8, 8)
    labels = torch.arange(8) % 2
    expected = forward(model, images)
    model, images = model.to(device), images.to(device)
    found = forward(model, images)
    if not torch.allclose(found.cpu(), expected, atol=1e-2):  # Ampere and later convolve with ten bits by default.
        raise ArithmeticError("a model gives other numbers on the card than on the CPU")
    torch.nn.functional.cross_entropy(found, labels.to(device)).backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    trained = forward(model, images)
    if not torch.isfinite(trained).all() or torch.equal(trained, found):
        raise ArithmeticError("a training step left the model unchanged, or not finite")

    file = io.BytesIO()
    reloaded = build().to(device)
    torch.save(model.state_dict(), file)
    file.seek(0)
    reloaded.load_state_dict(torch.load(file))
    if not torch.allclose(forward(reloaded, images), trained, atol=1e-3):
        raise ArithmeticError("the reloaded model predicts differently")
    if not is_ada_on_old_cuda(card):
        transform_and_multiply(device)
    # Compiled against another PyTorch, these import and then lack their operators.
    if importlib.util.find_spec("torchvision"):
        boxes = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 2]], device=device)
        importlib.import_module("torchvision").ops.nms(boxes, torch.ones(2, device=device), 0.5)
    if importlib.util.find_spec("torchaudio"):
        importlib.import_module("torchaudio")
    train_keras.train_if_on("torch", device)


def transform_and_multiply(device: str) -> None:
    """Use cuFFT, and NVRTC, which compiles the kernel of prod(). A model's training needs neither."""
    values = np.arange(1, 9)
    for kind in (torch.int64, torch.float32):
        if torch.tensor(values, dtype=kind, device=device).prod().item() != values.prod():
            raise ArithmeticError("prod() gives a wrong result")
    if hasattr(torch.fft, "rfft"):  # Before 1.8 torch.fft is a function.
        spectrum = torch.fft.rfft(torch.tensor(values, dtype=torch.float32, device=device))
        if not np.allclose(spectrum.cpu().numpy(), np.fft.rfft(values), atol=1e-2):
            raise ArithmeticError("torch.fft gives a wrong result")


def is_ada_on_old_cuda(card: "int | None") -> bool:
    """Tell whether this is compute 8.9 on CUDA before 11.8, which trains but may fail in torch.fft or prod()."""
    if card is None:
        return False
    cuda = tuple(map(int, str(torch.version.cuda).split(".")[:2]))
    return cuda < (11, 8) and torch.cuda.get_device_capability(card) == (8, 9)


def extras(card: "int | None") -> "list[tuple[str, Any]]":
    found = []  # type: list[tuple[str, Any]]
    if is_ada_on_old_cuda(card):
        found.append(("running torch.fft and prod()", transform_on_ada))
    if hasattr(torch, "compile"):
        found.append(("tracing with torch.compile" if card is None else "compiling with torch.compile", compile_step))
    return found


def transform_on_ada(card: int) -> None:
    try:
        transform_and_multiply(device_of(card))
    except RuntimeError as error:
        message = "CUDA {} cannot do this on compute 8.9: {}".format(torch.version.cuda, error)
        fix = "If your program needs them, ask for a PyTorch that is built on CUDA 11.8 or newer."
        raise Fault("card-too-new", message, fix) from None


def compile_step(card: "int | None") -> None:
    """Compile a function and its gradient. For the CPU only trace them, since its kernels would need a C++ compiler."""
    if sys.platform == "win32" and not importlib.util.find_spec("triton"):
        raise Unproven("PyTorch for Windows comes without Triton")
    if card is not None and torch.cuda.get_device_capability(card) < (7, 0):
        raise Unproven("Triton needs compute 7.0")

    def function(values: "torch.Tensor") -> "torch.Tensor":
        return (values.sin() * 2).sum()

    values = torch.rand(64, device=device_of(card), requires_grad=True)
    torch.compile(function, backend="aot_eager" if card is None else "inductor")(values).backward()
    if not torch.allclose(values.grad, 2 * values.cos(), atol=1e-3):
        raise ArithmeticError("a compiled function gives a wrong gradient")


def operations(card: "int | None", matrix: "Any", images: "Any", kernel: "Any") -> "tuple[Any, dict[str, Any]]":
    device = device_of(card)

    def done(tensor: "torch.Tensor") -> object:
        tensor.reshape(-1)[0].item()
        return tensor.device

    matrix, images, kernel = (torch.from_numpy(each).to(device) for each in (matrix, images, kernel.T.copy()))
    return lambda array: done(torch.from_numpy(array).to(device)), {
        "matrix product": lambda: done(matrix.mm(matrix)),
        "convolution": lambda: done(torch.nn.functional.conv2d(images, kernel)),
    }
