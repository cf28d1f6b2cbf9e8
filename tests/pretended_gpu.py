"""A CUDA device that is not there. Its tensors are on the CPU, but say otherwise and obey a device's rules.

It shows mixed devices and waits for the device, in the code that we run. Its graphs record one call's operations and
repeat them on the same memory, so they freeze whatever a real one would. It shows nothing of what CUDA's kernels do,
`amp` changes nothing on it, and `torch.compile` leaves a function as it is.
"""

import re
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map_only

CUDA, CPU = torch.device("cuda"), torch.device("cpu")
# The host needs the values, or a size that depends on them.
WAITS = {"cpu", "item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique", "masked_select"}
CROSSES = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}
FROM_THE_HOST = {"tensor", "as_tensor", "new_tensor"}
RANDOM = re.compile(r"dropout|^rand|bernoulli|^normal_?$|^uniform_|multinomial")
ANSWERS = {"device": CUDA, "is_cuda": True, "is_cpu": False}


def is_on_device(tensor):
    return getattr(tensor.untyped_storage(), "pretended", False)


def tensors_in(*values):
    return [each for each in tree_flatten(values)[0] if isinstance(each, Tensor)]


def placed(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().pretended = True
    return result


def pinned(tensor):
    tensor.untyped_storage().pinned = True
    return tensor


class PretendedGPU(TorchFunctionMode):
    """Inside it, `torch.cuda` has one device. `log` has each wait and each replay, and whatever a test adds."""

    def __init__(self, free_bytes=16 << 30):
        super().__init__()
        self.free_bytes, self.log, self.calls = free_bytes, [], 0
        self.capturing, self.in_device_call, self.sync_debug_mode = False, False, 0
        self.generator = torch.Generator()

    def __enter__(self):
        group = torch.optim.Optimizer._group_tensors_by_device_and_dtype

        def grouped(lists, *more):
            there = any(map(is_on_device, tensors_in(lists)))
            return {(CUDA if there else device, dtype): each for (device, dtype), each in group(lists, *more).items()}

        self._patches = ExitStack()
        for patch in (
            mock.patch.multiple(torch.cuda, **self._cuda_functions()),
            mock.patch("torch.backends.cudnn.is_acceptable", return_value=False),
            mock.patch("torch.optim.Optimizer._group_tensors_by_device_and_dtype", staticmethod(grouped)),
            mock.patch("torch.compile", lambda function, **_: function),
        ):
            self._patches.enter_context(patch)
        self._patches.callback(setattr, torch.backends.mkldnn, "enabled", torch.backends.mkldnn.enabled)
        torch.backends.mkldnn.enabled = False  # its recurrent layers keep state where no recording sees it
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._patches.close()

    def _cuda_functions(self):
        stream = mock.Mock(spec=["wait_stream"])
        constants = {"is_available": True, "is_initialized": True, "is_bf16_supported": True, "device_count": 1}
        constants |= {"set_device": None, "memory_reserved": 0, "memory_allocated": 0, "current_stream": stream}
        return {
            **{name: lambda *_, value=value, **__: value for name, value in constants.items()},
            "Stream": lambda: stream,
            "stream": lambda _: nullcontext(),
            "is_current_stream_capturing": lambda: self.capturing,
            "mem_get_info": lambda *_: (self.free_bytes, self.free_bytes),
            "manual_seed_all": self.generator.manual_seed,
            "get_rng_state": self.generator.get_state,
            "set_rng_state": self.generator.set_state,
            "get_sync_debug_mode": lambda: self.sync_debug_mode,
            "set_sync_debug_mode": lambda mode: setattr(self, "sync_debug_mode", mode),
            "CUDAGraph": lambda: RecordedGraph(self),
            "graph": lambda graph, **_: graph.capture(),
        }

    @property
    def waits(self):
        return [entry.removeprefix("wait ") for entry in self.log if entry.startswith("wait ")]

    def wait(self, name):
        if self.capturing:
            raise RuntimeError(f"CUDA error: operation not permitted when stream is capturing ({name})")
        if self.sync_debug_mode == "error":
            raise RuntimeError("called a synchronizing CUDA operation")
        self.log.append(f"wait {name}")

    @contextmanager
    def drawing(self):
        """From the device's own generator."""
        host = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            yield
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(host)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        given = tensors_in(args, kwargs)
        on_device = any(map(is_on_device, given))
        self.calls += on_device
        if name == "__get__":
            attribute = getattr(function.__self__, "__name__", "")
            if on_device and attribute == "grad":  # autograd makes it out of this mode's sight
                return placed(function(*args))
            return ANSWERS[attribute] if on_device and attribute in ANSWERS else function(*args)
        if name == "pin_memory" or kwargs.pop("pin_memory", False):
            if self.capturing:
                self.wait("pin_memory")
            return pinned(args[0].clone() if name == "pin_memory" else function(*args, **kwargs))
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return self._move(args, kwargs, CPU if name == "cpu" else None)
        if on_device:
            self._check(name, args, kwargs, given)
        if kwargs.get("device") is not None:
            on_device, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", CPU
        if on_device and name in FROM_THE_HOST and not any(map(is_on_device, tensors_in(args[name == "new_tensor"]))):
            self.wait(name)
            return placed(function(*args, **kwargs).clone())
        if on_device and self.capturing:  # a number that comes from the host is frozen
            args = tuple(x.clone() if isinstance(x, Tensor) and not is_on_device(x) else x for x in args)
        with self._calling(on_device), self.drawing() if on_device and RANDOM.search(name) else nullcontext():
            result = function(*args, **kwargs)
        if name == "_pack_padded_sequence":
            return (placed(result[0]), result[1]) if on_device else result
        return placed(result) if on_device and name not in CROSSES else result

    @contextmanager
    def _calling(self, on_device):
        self.in_device_call = on_device
        try:
            yield
        finally:
            self.in_device_call = False

    def _move(self, args, kwargs, device):
        wanted, dtype, non_blocking, layout = torch._C._nn._parse_to(
            *args[1:], **{key: value for key, value in kwargs.items() if key != "copy"}
        )
        was, device = is_on_device(args[0]), device or wanted
        will_be = was if device is None else device.type == "cuda"
        self._cross(args[0], will_be, non_blocking)
        copy = kwargs.get("copy", False) or was != will_be
        with self._calling(will_be):
            result = args[0].to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return placed(result) if will_be else result

    def _cross(self, source, to_device, non_blocking):
        queued = non_blocking and getattr(source.untyped_storage(), "pinned", False)
        if is_on_device(source) and not to_device:
            self.wait("cpu")
        elif to_device and not (is_on_device(source) or queued):
            self.wait("copy from the host")

    def _check(self, name, args, kwargs, given):
        if name == "numpy":
            if not kwargs.get("force"):
                raise TypeError("can't convert a CUDA tensor to NumPy")
            self.wait("cpu")
        if name == "copy_":
            self._cross(args[1], is_on_device(args[0]), kwargs.get("non_blocking", False))
        indexes = name in ("__getitem__", "__setitem__")
        if name in WAITS or (indexes and any(x.dtype == torch.bool for x in tensors_in(args[1]))):
            self.wait(name)
        on_host = [x for x in given if not is_on_device(x) and x.ndim]  # a number may come from the host
        if name == "_pack_padded_sequence" or (name in ("lstm", "gru") and packed(args)):
            assert not is_on_device(args[1]), "lengths must be on the host"
            on_host = [x for x in on_host if x is not args[1]]
        if on_host and name not in CROSSES:
            raise RuntimeError(f"{name} got tensors on two devices")


def packed(args):
    return isinstance(args[1], Tensor) and args[1].dtype == torch.int64


class RecordedGraph(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu, self.operations = gpu, []

    @contextmanager
    def capture(self):
        """A capture runs nothing. Here it must, so memory is put back afterwards, and new memory is spoiled."""
        self._old, self._new, generator = {}, {}, self.gpu.generator.get_state()
        self.gpu.capturing = True
        try:
            with self:
                yield
        finally:
            self.gpu.capturing = False
            self.gpu.generator.set_state(generator)
            with torch._C.DisableTorchFunction():
                for storage, saved in self._old.values():
                    storage.copy_(saved)
                for storage in self._new.values():
                    storage.fill_(255)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if not self.gpu.in_device_call or operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        reads_values = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if reads_values and operation is not torch.ops.aten.index.Tensor:  # which waits only for a mask, seen above
            self.gpu.wait(str(operation))
        inputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs))  # these keep today's memory and shape
        for storage in (tensor.untyped_storage() for tensor in tensors_in(inputs)):
            if storage.data_ptr() not in self._old and storage.data_ptr() not in self._new:
                self._old[storage.data_ptr()] = storage, storage.clone()
        result = operation(*args, **kwargs)
        outputs = [tensor.detach() for tensor in tensors_in(result)]
        storages = (tensor.untyped_storage() for tensor in outputs)
        self._new |= {storage.data_ptr(): storage for storage in storages if storage.data_ptr() not in self._old}
        self.operations.append((operation, inputs, outputs))
        return result

    def replay(self):
        self.gpu.log.append("replay")
        with torch._C.DisableTorchFunction(), torch.no_grad(), self.gpu.drawing():
            for operation, (args, kwargs), outputs in self.operations:
                for old, new in zip(outputs, tensors_in(operation(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)
