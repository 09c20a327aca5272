"""A driver for Triton whose GPU is Warploom's simulator, and whose memory is the host's.

Triton's launcher or Warploom's prepares each launch. Only the native call at its end is replaced.
"""

import copy
import ctypes
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import driver as nvidia

TOOL = os.environ.get("WARPLOOM_COMMAND") or shutil.which("warploom")
SHARED_MEMORY = {80: 166912, 90: 232448, 100: 232448, 120: 101376}
DTYPES = dict(bool="BOOL", uint8="U8", int8="I8", int16="I16", int32="I32", int64="I64", float16="F16", bfloat16="BF16",
              float32="F32", float64="F64", float8_e4m3fn="F8_E4M3", float8_e5m2="F8_E5M2")


class Array:
    """What Triton needs of a tensor, without PyTorch."""

    def __init__(self, values):
        self.values = np.empty(values.nbytes + 256, np.uint8)
        start = -self.values.ctypes.data % 256
        self.values = self.values[start:start + values.nbytes].view(values.dtype).reshape(values.shape)
        self.values[...] = values
        self.dtype, self.shape = values.dtype, values.shape

    def __getitem__(self, index):
        """A view of the same memory."""
        view = copy.copy(self)
        view.values = self.values[index]
        view.shape = view.values.shape
        return view

    def data_ptr(self):
        return self.values.ctypes.data

    def stride(self):
        return [stride // self.values.itemsize for stride in self.values.strides]


def end_of(tensor):
    """The address after the last byte that a kernel may reach through the tensor."""
    if isinstance(tensor, Array):
        return np.lib.array_utils.byte_bounds(tensor.values)[1]
    storage = tensor.untyped_storage()
    return storage.data_ptr() + storage.nbytes()


def find_buffers(args):
    """Merges the tensors that overlap. Gives the memory of each buffer, and the `--alias` of each other tensor.

    A buffer belongs to the argument that starts first in it.
    """
    starts = {index: arg.data_ptr() for index, arg in enumerate(args) if hasattr(arg, "data_ptr")}
    ends, aliases, owner = {}, [], None
    for index in sorted(starts, key=starts.get):
        if owner is not None and starts[index] < ends[owner]:
            aliases.append(f"--alias={index}={owner}+{starts[index] - starts[owner]}")
        else:
            owner = index
        ends[owner] = max(ends.get(owner, starts[owner]), end_of(args[index]))
    return {index: memory_between(starts[index], end) for index, end in ends.items()}, aliases


def memory_between(start, end):
    return np.frombuffer((ctypes.c_uint8 * (end - start)).from_address(start), np.uint8)


def leaves(values):
    for value in values:
        yield from leaves(value) if isinstance(value, tuple) else [value]


def write_tensors(path, tensors):
    header, start = {}, 0
    for index, (dtype, shape, data) in enumerate(tensors):
        header[str(index)] = dict(dtype=dtype, shape=shape, data_offsets=[start, start + len(data)])
        start += len(data)
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(data for _, _, data in tensors))


def read_tensors(path):
    data = path.read_bytes()
    start = 8 + struct.unpack("<Q", data[:8])[0]
    places = {int(name): entry["data_offsets"] for name, entry in json.loads(data[8:start]).items() if name.isdigit()}
    return {index: np.frombuffer(data[start + begin:start + end], np.uint8) for index, (begin, end) in places.items()}


def encode(value, bits, memory):
    """A tensor with no memory of its own is an alias, and gives only its type."""
    if hasattr(value, "data_ptr"):
        dtype, size = DTYPES[str(value.dtype).removeprefix("torch.")], value.dtype.itemsize
        data = bytes(size) if memory is None else memory.tobytes() + bytes(-memory.size % size)
        return dtype, [len(data) // size], data
    if isinstance(value, float):
        return f"F{bits}", [], struct.pack({16: "<e", 32: "<f", 64: "<d"}[bits], value)
    return f"U{bits}", [], (int(value) % 2**bits).to_bytes(bits // 8, "little")


class SimulatedGpu(nvidia.CudaDriver):
    def __init__(self, capability=90, multiprocessors=4):
        self.capability = capability
        self.stream = 0
        self.interprets = False
        self.launches = []
        self.kernels = []
        self.allocations = {}
        self.properties = SimpleNamespace(name="Simulator", multi_processor_count=multiprocessors,
                                          major=capability // 10, minor=0, shared_memory_per_block=48 * 1024,
                                          shared_memory_per_block_optin=SHARED_MEMORY[capability])
        self.launcher_cls = nvidia.CudaLauncher
        self.utils = SimpleNamespace(
            get_device_properties=lambda _: dict(max_shared_mem=SHARED_MEMORY[capability],
                                                 multiprocessor_count=multiprocessors),
            load_binary=self.load_binary,
            build_signature_metadata=lambda types: types,
            launch=self.launch_annotated,
        )

    def install(self, patch=setattr):
        """Tests pass `monkeypatch.setattr`."""
        from warploom import _native
        from warploom.triton import _launcher

        patch(triton.runtime.driver, "_active", self)
        patch(nvidia.CudaDriver, "is_active", staticmethod(lambda: True))
        patch(triton.knobs.runtime, "kernel_load_start_hook", self.before_loading)
        patch(nvidia, "library_dirs", list)
        if hasattr(nvidia, "PyKernelArg"):
            patch(nvidia, "PyKernelArg", lambda nested_tuple, type: nested_tuple or type)
            for name in ["ARG_CONSTEXPR", "ARG_KERNEL", "ARG_TUPLE"]:
                patch(nvidia, name, name)
        else:
            patch(nvidia, "compile_module_from_src", self.generated_launcher)
        # Kernels outlive this driver, and no other must be asked to unload them.
        triton.compiler.CompiledKernel.__del__ = lambda _: None
        patch(_launcher, "_driver", lambda: self)
        patch(_native, "Launcher", self.native_launcher)
        if torch := sys.modules.get("torch"):
            patch(torch.cuda, "get_device_capability", lambda *_: divmod(self.capability, 10))
            patch(torch.cuda, "get_device_name", lambda *_: "Simulator")
            patch(torch.cuda, "get_device_properties", lambda *_: self.properties)
        return self

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return 0

    def set_current_device(self, device):
        assert device == 0

    def get_current_stream(self, _device=None):
        return self.stream

    def get_benchmarker(self):
        def run_once(call, quantiles, **_):
            call()
            return [1.0] * len(quantiles)

        return run_once

    def allocate(self, size, stream):
        address = 256 * (1 + max(self.allocations, default=0))
        self.allocations[address] = (size, stream)
        return address

    def cuMemAllocAsync(self, address, size, stream):
        address._obj.value = self.allocate(size.value, stream.value or 0)

    def cuMemFreeAsync(self, address, stream):
        assert self.allocations.pop(address.value)[1] == (stream.value or 0)

    def before_loading(self, _module, _function, _name, files, _hash):
        self.kernels.append({Path(path).suffix: Path(path) for path in files.values()})

    def load_binary(self, _name, _cubin, _shared, _device):
        return 1, len(self.kernels) - 1, 32, 0, 1024

    def generated_launcher(self, src, **_):
        """Triton 3.6 writes a launcher in C for each signature, which lists the arguments that it passes on."""
        passed = [int(index) for index in re.findall(r"&arg(\d+)", re.search(r"void \*params\[\] = .*", src)[0])]

        def launch(x, y, z, stream, function, _cooperative, pdl, scratch, _profile, sizes, _info, _enter, _exit, *args):
            args = list(leaves(args))
            self.launch((x, y, z), stream, function, pdl, sizes, scratch, [args[index] for index in passed])

        return SimpleNamespace(launch=launch)

    def launch_annotated(self, x, y, z, stream, function, _cooperative, pdl, sizes, _info, _enter, _exit, scratch,
                         _profile, annotations, _signature, args):
        def passed(annotations, args):
            for annotation, arg in zip(annotations, args, strict=True):
                if isinstance(annotation, list):
                    yield from passed(annotation, arg)
                elif annotation == "ARG_KERNEL":
                    yield arg

        self.launch((x, y, z), stream, function, pdl, sizes, scratch, list(passed(annotations, args)))

    def native_launcher(self, launch_json, types, *, tf32_flag, scratch, **_):
        """Stands in for Warploom's, which `test_triton_launcher.py` tests. The simulator follows the plan."""
        description = json.loads(launch_json)

        def passed(kind, arg):
            if isinstance(kind, tuple):
                return [word for pair in zip(kind, arg, strict=True) for word in passed(*pair)]
            if kind.startswith("tensordesc"):
                flags = [arg.padding == "nan", *([arg.round_f32_to_tf32] if tf32_flag else [])]
                return [arg.base, *arg.shape, *arg.strides, *flags, *arg.shape, *arg.strides]
            return [] if kind == "constexpr" else [arg]

        def launch(x, y, z, stream, function, sizes, _info, _enter, _exit, *args):
            needed = description["global_scratch_size"] * sizes[1] * x * y * z
            address = scratch.allocate(needed, stream) if needed else None
            pdl = description.get("dependent_launch", False)
            self.launch((x, y, z), stream, function, pdl, sizes, address, passed(types, args), description)
            if needed:
                scratch.free(address, stream)

        return launch

    def launch(self, grid, stream, function, pdl, sizes, scratch, args, description=None):
        """With no description, it launches by Triton's ABI."""
        files = self.kernels[function]
        metadata = description or json.loads(files[".json"].read_text())
        ptx = files[".ptx"].read_text()
        widths = [int(bits) for bits in re.findall(r"\.param \.\D+(\d+)", re.search(r"\.entry[^)]*", ptx)[0])]
        assert len(args) == len(widths) - 2 - len(metadata.get("tensor_maps", []))
        assert f".reqntid {32 * sizes[0]}" in ptx
        if needed := metadata["global_scratch_size"] * sizes[1] * int(np.prod(grid)):
            assert self.allocations[scratch] == (needed, stream)
        self.launches.append(SimpleNamespace(name=metadata["name"], pdl=pdl, scratch=needed, files=files))
        if all(grid):
            buffers, aliases = find_buffers(args)
            tensors = [encode(arg, bits, buffers.get(index)) for index, (arg, bits) in enumerate(zip(args, widths))]
            kernel, device = (files[".ttir"], "interp") if self.interprets else (files[".ptx"], "sim")
            results = self.run_tool(kernel, metadata, device, grid, tensors, aliases)
            for index, memory in buffers.items():
                memory[:] = results[index][:memory.size]

    @staticmethod
    def run_tool(kernel, metadata, device, grid, tensors, aliases):
        with tempfile.TemporaryDirectory() as folder:
            before, after = Path(folder, "in.safetensors"), Path(folder, "out.safetensors")
            write_tensors(before, tensors)
            kernel = Path(shutil.copy(kernel, folder))
            kernel.with_suffix(".json").write_text(json.dumps(metadata))
            done = subprocess.run([TOOL, "run", kernel, "--device", device, "--grid", ",".join(map(str, grid)),
                                   "--args", before, "--out", after, *aliases], capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(done.stderr)
            return read_tensors(after)
