"""Has `triton.autotune` compile its configurations side by side before it times the first.

Most of a compilation is the wait for `ptxas`, a process of its own. Triton's front end is Python, which gains nothing
from threads and runs the user's own code, so only one configuration at a time is in it.

All of this only fills the kernel's cache. The autotuner then runs as it always does, and compiles again whatever
failed, so errors are raised and hooks are called where they would have been.
"""

import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import triton
from triton import knobs
from triton.runtime import _async_compile
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction

_THREADS_VARIABLE = "WARPLOOM_COMPILE_THREADS"

_front_end_done: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("front_end_done", default=None)


def leave_front_end() -> None:
    """Lets the next configuration start, if this thread is compiling one."""
    if done := _front_end_done.get():
        done.set()


class _Threads(ThreadPoolExecutor):
    def submit(self, compile: Callable[[], Any]) -> Future[Any]:  # type: ignore[override]
        """Returns when the compilation has left the front end, or has ended."""
        done, context = threading.Event(), contextvars.copy_context()
        context.run(_front_end_done.set, done)
        future = super().submit(context.run, compile)
        future.add_done_callback(lambda _: done.set())
        done.wait()
        return future


def _thread_count() -> int:
    wanted = os.environ.get(_THREADS_VARIABLE)
    if not wanted:
        return len(os.sched_getaffinity(0))
    if not wanted.isdecimal():
        raise ValueError(f"{_THREADS_VARIABLE} is {wanted!r}, and must be a number of threads")
    return int(wanted)


def _only_compiles_in_warmup(kernel: Any) -> bool:
    """Another library's wrapper, or a second autotuner, may do anything with `warmup=True`."""
    while type(kernel).run is Heuristics.run:
        kernel = kernel.fn
    return type(kernel).run is JITFunction.run


def _is_watched() -> bool:
    """Whether the user has a hook on compilations. It would see warmups, other threads, and each failure twice."""
    runtime = knobs.runtime
    hooks = runtime.jit_cache_hook, runtime.jit_post_compile_hook, runtime.add_stages_inspection_hook
    return any(hooks) or bool(knobs.compilation.listener)


def _compile_ahead(tuner: Any, configs: list[Any], args: tuple[Any, ...], meta: dict[str, Any]) -> None:
    count = min(_thread_count(), len(configs))
    is_users_job = _async_compile.active_mode.get() is not None
    if count < 2 or is_users_job or _is_watched() or not _only_compiles_in_warmup(tuner.fn):
        return
    # Each thread has its own current device, and the front end may ask for that one's architecture.
    driver = triton.runtime.driver.active
    threads = _Threads(count, "warploom", driver.set_current_device, (driver.get_current_device(),))
    with threads, triton.AsyncCompileMode(threads, ignore_errors=True):
        for config in configs:
            options = {**meta, **config.all_kwargs()}
            with contextlib.suppress(Exception):
                # It runs before each launch, and may change what is compiled, such as the block of a descriptor.
                if config.pre_hook:
                    config.pre_hook({**tuner.nargs, **options})
                tuner.fn.run(*args, **{**options, "warmup": True})


@functools.cache
def install(is_on: Callable[[], object]) -> None:
    """The work starts at the first timing, since the autotuner may yet find the results on disk after it has pruned."""
    tritons_prune, tritons_bench = Autotuner.prune_configs, Autotuner._bench

    @functools.wraps(tritons_prune)
    def prune_configs(tuner: Any, *args: Any, **options: Any) -> Any:
        tuner._warploom_untimed = configs = tritons_prune(tuner, *args, **options)
        return configs

    @functools.wraps(tritons_bench)
    def bench(tuner: Any, *args: Any, config: Any, **meta: Any) -> Any:
        configs = vars(tuner).pop("_warploom_untimed", None)
        if isinstance(configs, list | tuple) and is_on():
            # In a context of its own, because Triton 3.6 stays in the asynchronous mode after an interrupt.
            contextvars.copy_context().run(_compile_ahead, tuner, list(configs), args, meta)
        return tritons_bench(tuner, *args, config=config, **meta)

    Autotuner.prune_configs, Autotuner._bench = prune_configs, bench
