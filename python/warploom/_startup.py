"""How `WARPLOOM=1` turns the Triton back end on in a program that never names Warploom.

Python runs the line in `warploom_startup.pth` as it starts, and that calls `watch` if the variable is set. Most
programs never import Triton, so this module imports only what Python has loaded already.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType

VARIABLE = "WARPLOOM"
LENIENT, STRICT = "1", "strict"
INDUCTORS_COMPILER = "torch._inductor.async_compile"


def watch() -> None:
    after_import("triton", _load_back_end)
    # This module may be the one that imports Triton, and by then it is too late to begin watching it.
    after_import(INDUCTORS_COMPILER, _reach_inductor)


def wanted_mode() -> str | None:
    """`LENIENT` or `STRICT`, if the environment asks for the back end."""
    value = os.environ.get(VARIABLE, "")
    if value in (LENIENT, STRICT):
        return value
    if value not in ("", "0"):
        _warn(f"{VARIABLE}={value} is ignored, and Triton compiles as usual; the values are 1, strict and 0")
    return None


def _load_back_end() -> None:
    # The back end reads the variable at the end of its import, which may be what has just imported Triton.
    if "warploom.triton" in sys.modules or not (mode := wanted_mode()):
        return
    try:
        __import__("warploom.triton")
    except ImportError as error:
        # PyTorch would take an ImportError to mean that Triton is not installed.
        if mode == STRICT:
            raise RuntimeError(f"{VARIABLE}={mode} cannot be honoured: {error}") from error
        _warn(f"{VARIABLE}={mode} is ignored, and Triton compiles as usual: {error}")


def _reach_inductor() -> None:
    if inductor := sys.modules.get("warploom.triton._inductor"):
        inductor.follow_selection()


def _warn(message: str) -> None:
    import logging

    logging.getLogger("warploom").warning(message)


def after_import(name: str, callback: "Callable[[], None]") -> None:
    """Has `callback` called as the last step of importing the module `name`, which has not begun."""
    _WATCHER.callbacks[name] = callback
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)


class _Watcher:
    """A finder that leaves the search to the others."""

    def __init__(self) -> None:
        self.callbacks: dict[str, Callable[[], None]] = {}
        self.searching: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in self.callbacks or name in self.searching:
            return None
        import importlib.util

        self.searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching.remove(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_call(module: "ModuleType") -> None:
                execute(module)
                # A loader may serve other modules too.
                if module.__name__ == name:
                    self.callbacks[name]()

            spec.loader.exec_module = execute_and_call  # type: ignore[method-assign]
        return spec


_WATCHER = _Watcher()
