"""Asking for a device that cannot be had."""

import pytest
import torch

from h2n import Bandit, DeviceUnavailable, Item


@pytest.mark.parametrize("name", [f"cuda:{torch.cuda.device_count()}", "tpu"])
def test_a_missing_device_is_a_clear_error(name):
    with pytest.raises(DeviceUnavailable, match="use auto"):
        Bandit(device=name)


def test_a_gpu_that_is_listed_but_runs_nothing_gives_the_cpu_with_a_warning(monkeypatch):
    def no_kernel(*arguments, **more):
        if "cuda" in str(more.get("device")):
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return ones(*arguments, **more)

    ones = torch.ones

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.warns(UserWarning, match="Using the CPU.*no kernel image"):
        bandit = Bandit(device="auto")
    assert bandit.recommend(candidates=[Item("a")]).items
    with pytest.raises(DeviceUnavailable, match=r"no kernel image.*use auto or cpu"):
        Bandit(device="cuda")
