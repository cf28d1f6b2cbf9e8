"""A CUDA device that is not there. Its tensors are on the CPU, but say otherwise and obey a device's rules.

It shows mixed devices and waits for the device, in the code that we run. It shows nothing of what CUDA's kernels do.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten

CUDA, CPU = torch.device("cuda"), torch.device("cpu")
# The host needs the values, or a size that depends on them.
WAITS = {"cpu", "item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique", "masked_select"}
CROSSES = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}


def is_on_device(tensor):
    return getattr(tensor.untyped_storage(), "pretended", False)


def tensors_in(*values):
    return [each for each in tree_flatten(values)[0] if isinstance(each, Tensor)]


def placed(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().pretended = True
    return result


class PretendedGPU(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits, self.calls = [], 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        given = tensors_in(args, kwargs)
        on_device = any(map(is_on_device, given))
        self.calls += on_device
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False} if on_device else {}
            return answers.get(getattr(function.__self__, "__name__", ""), function(*args))
        if name == "pin_memory":
            return args[0].clone()
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return self._move(args, kwargs, CPU if name == "cpu" else None)
        if on_device:
            self._check(name, args, given)
        if kwargs.get("device") is not None:
            on_device, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", CPU
        result = function(*args, **kwargs)
        if name == "_pack_padded_sequence":
            return (placed(result[0]), result[1]) if on_device else result
        return placed(result) if on_device and name not in CROSSES else result

    def _move(self, args, kwargs, device):
        wanted, dtype, _, layout = torch._C._nn._parse_to(
            *args[1:], **{key: value for key, value in kwargs.items() if key != "copy"}
        )
        was, device = is_on_device(args[0]), device or wanted
        will_be = was if device is None else device.type == "cuda"
        if was and not will_be:
            self.waits.append("cpu")
        copy = kwargs.get("copy", False) or was != will_be
        result = args[0].to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return placed(result) if will_be else result

    def _check(self, name, args, given):
        if name == "numpy":
            raise TypeError("can't convert a CUDA tensor to NumPy")
        indexes = name in ("__getitem__", "__setitem__")
        if name in WAITS or (indexes and any(x.dtype == torch.bool for x in tensors_in(args[1]))):
            self.waits.append(name)
        on_host = [x for x in given if not is_on_device(x) and x.ndim]  # a number may come from the host
        if name == "_pack_padded_sequence" or (name in ("lstm", "gru") and packed(args)):
            assert not is_on_device(args[1]), "lengths must be on the host"
            on_host = [x for x in on_host if x is not args[1]]
        if on_host and name not in CROSSES:
            raise RuntimeError(f"{name} got tensors on two devices")


def packed(args):
    return isinstance(args[1], Tensor) and args[1].dtype == torch.int64
