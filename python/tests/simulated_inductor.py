"""Makes Inductor write Triton kernels for tensors on the CPU, and compile them for the simulated GPU."""

import torch
from torch._dynamo.device_interface import CudaInterface
from torch._inductor import graph, utils
from torch._inductor.runtime import triton_heuristics
from torch._inductor.runtime.hints import DeviceProperties
from torch._inductor.select_algorithm import AlgorithmSelectorCache, TritonTemplateCaller

HOPPER = DeviceProperties("cuda", 0, 132, 90, 9, 65536, 2048, 1024, 32)
OPTIONS = {"cpu_backend": "triton", "use_static_cuda_launcher": False, "compile_threads": 1,
           "max_autotune_gemm_backends": "TRITON", "benchmark_epilogue_fusion": False, "shape_padding": False}


def install(patch=setattr):
    def time_choices(_cls, choices, *_, **__):
        # Of the templates, the last is taken. Timing them in the simulator would say nothing.
        return {choice: 1 / (1 + at * isinstance(choice, TritonTemplateCaller)) for at, choice in enumerate(choices)}

    patch(DeviceProperties, "create", lambda _device: HOPPER)
    patch(torch.utils._triton, "has_triton", lambda *_, **__: True)
    # Inductor gives divisibility hints only for inputs on a GPU. Without them no access is wide, and races hide.
    patch(graph, "should_assume_input_aligned", utils.tensor_is_aligned)
    patch(utils, "is_big_gpu", lambda *_: True)
    patch(triton_heuristics.CachingAutotuner, "bench", lambda *_, **__: 1.0)
    patch(AlgorithmSelectorCache, "benchmark_choices", classmethod(time_choices))
    patch(torch.cuda, "synchronize", lambda *_: None)
    patch(CudaInterface, "current_device", staticmethod(lambda: 0))
    patch(CudaInterface, "exchange_device", staticmethod(lambda _: 0))
    patch(CudaInterface, "maybe_exchange_device", staticmethod(lambda _: 0))
