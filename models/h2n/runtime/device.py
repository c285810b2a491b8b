"""Choosing a torch device, and moving a batch to it and back in one copy each way."""

import math
import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from h2n.errors import DeviceUnavailable
from h2n.runtime.arrays import Array

CPU = torch.device("cpu")
_ALIGNMENT = 8
_TORCH_TYPES = {name: getattr(torch, name) for name in ("bool", "uint8", "int64", "float32", "float64")}
_NUMPY_TYPES = {torch_type: name for name, torch_type in _TORCH_TYPES.items()}


def resolve_device(name: str) -> torch.device:
    if name == "auto" and torch.cuda.is_available():
        try:
            return resolve_device("cuda")
        except DeviceUnavailable as error:
            warnings.warn(f"Using the CPU, as this torch cannot drive the GPU: {error.__cause__}", stacklevel=3)
    if name in ("auto", "cpu"):
        return CPU
    kind, _, index = name.partition(":")
    if kind != "cuda" or not (index or "0").isdigit():
        raise DeviceUnavailable(f"unknown device {name!r}: use auto, cpu or cuda")
    if int(index or 0) >= torch.cuda.device_count():
        cause = "torch finds no such GPU" if torch.version.cuda else "this build of torch has no CUDA support"
        raise DeviceUnavailable(f"device {name!r} was asked for, but {cause}; use auto or cpu")
    device = torch.device("cuda", int(index or 0))
    try:
        # Torch also lists a GPU for which it has no kernels, and only running one shows that.
        torch.ones(1, device=device).add(1).item()
    except Exception as error:
        cause = f"this torch cannot drive it: {error}".splitlines()[0]
        raise DeviceUnavailable(f"device {name!r} was asked for, but {cause}; use auto or cpu") from error
    return device


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores this process may use. Torch's own default counts the host's, whatever the container's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in files).split())
        except (OSError, ValueError):
            continue
        if quota > 0:
            return max(1, min(cores, quota // period))
    return cores


def is_host(device: torch.device) -> bool:
    """Whether reading a result is free, as there is no queue of kernels to wait for."""
    return device == CPU


def send(arrays: Sequence[Array], device: torch.device) -> list[Tensor]:
    """On the CPU the tensors share the arrays' memory."""
    return [torch.from_numpy(array) for array in arrays] if is_host(device) else send_packed(arrays, device)


def fetch(tensors: Sequence[Tensor]) -> list[Array]:
    return [tensor.numpy() for tensor in tensors] if tensors[0].is_cpu else fetch_packed(tensors)


def send_packed(arrays: Sequence[Array], device: torch.device) -> list[Tensor]:
    sizes = [math.ceil(array.nbytes / _ALIGNMENT) * _ALIGNMENT for array in arrays]
    starts = np.cumsum([0, *sizes]).tolist()
    buffer = np.zeros(starts[-1] + _ALIGNMENT, np.uint8)
    for array, start in zip(arrays, starts, strict=False):
        buffer[start : start + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
    moved = torch.from_numpy(buffer).to(device, non_blocking=True)
    return [
        moved[start : start + array.nbytes].view(_TORCH_TYPES[array.dtype.name]).view(array.shape)
        for array, start in zip(arrays, starts, strict=False)
    ]


def fetch_packed(tensors: Sequence[Tensor]) -> list[Array]:
    # The widest type first, so that each part starts on a multiple of its own size.
    order = sorted(range(len(tensors)), key=lambda index: -tensors[index].element_size())
    parts = [tensors[index].flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8) for index in order]
    fetched = np.split(torch.cat(parts).cpu().numpy(), np.cumsum(list(map(len, parts)))[:-1])
    found = dict(zip(order, fetched, strict=True))
    return [found[index].view(_NUMPY_TYPES[each.dtype]).reshape(each.shape) for index, each in enumerate(tensors)]
