"""CUDA graphs. A recurrent net launches many tiny kernels; a graph launches them all at once."""

import gc
import logging
import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from engine.backends.device import is_out_of_memory

P = ParamSpec("P")
T = TypeVar("T")
_capturing = threading.Lock()  # CUDA allows a process one capture at a time
log = logging.getLogger(__name__)


class Recorder:
    """Captures graphs that share their scratch memory, while other threads go on using the GPU."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._pool, self._spare = torch.cuda.graph_pool_handle(), torch.zeros(1, device=device)

    def record(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        """A replay of `work`, and the tensors that it fills. Recording itself computes nothing."""
        with _capturing:
            torch.cuda.set_device(self._stream.device)  # or GPU 0 would get a context as well
            with suppress(torch.OutOfMemoryError):
                return self._try(work)
            torch.cuda.empty_cache()  # which a capture can neither use nor free
            return self._try(work)

    def _try(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        try:
            return self._capture(work)
        except RuntimeError:
            # A failed capture may take its pool with it, and leave the random state unusable
            # until another has ended well.
            self._pool = torch.cuda.graph_pool_handle()
            with suppress(RuntimeError):
                self._capture(self._spare.clone)
            self._pool = torch.cuda.graph_pool_handle()
            raise

    def _capture(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        graph, caller = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self._stream.device)
        # Not `torch.cuda.graph`, which first waits for the whole device and empties its cache.
        with torch.cuda.stream(self._stream), ExitStack() as afterwards:
            gc.disable()  # an old graph that was freed now would spoil this one
            afterwards.callback(gc.enable)
            # Starting writes to the random state that all graphs share, so it takes its turn.
            self._stream.wait_stream(caller)
            afterwards.callback(caller.wait_stream, self._stream)
            with torch.inference_mode(False):
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
            afterwards.callback(graph.capture_end)
            return graph.replay, work()


def recorder_for(device: torch.device) -> Recorder | None:
    return Recorder(device) if device.type == "cuda" else None


class _Graph(NamedTuple):
    inputs: list[Tensor]
    replay: Callable[[], None]
    outputs: Any


class Graphs:
    """Runs functions of tensors: on a GPU, as one graph for each shape of their arguments.

    A function may not read a tensor's value in Python, and whatever it touches besides its
    arguments must keep its address. Arguments that are not tensors are part of the shape.
    """

    def __init__(self, device: torch.device | None) -> None:
        """With no device, functions are simply called."""
        self._device, self._recorder = device, recorder_for(device) if device else None
        self._graphs: dict[Hashable, _Graph] = {}
        self._too_large: set[Hashable] = set()
        self.fixed_shapes = self._recorder is not None
        """Whether callers should round their shapes up to a few sizes."""

    def __len__(self) -> int:
        return len(self._graphs)

    def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Tensors may come from the host. The next run may overwrite those that come back."""
        if not self.fixed_shapes:
            return function(*args, **kwargs)
        leaves, layout = tree_flatten((args, kwargs))
        key = (function, *((x.shape, x.dtype) if isinstance(x, Tensor) else x for x in leaves))
        if graph := self._graphs.get(key):
            for static, given in zip(graph.inputs, _tensors(leaves), strict=True):
                if static is not given:
                    static.copy_(given, non_blocking=True)
            graph.replay()
            return cast(T, graph.outputs)
        own = [x.to(self._device, copy=True) if isinstance(x, Tensor) else x for x in leaves]
        own_args, own_kwargs = tree_unflatten(own, layout)

        def work() -> T:
            return function(*own_args, **own_kwargs)

        result = work()  # which also lets the libraries set themselves up before the capture
        self._capture(key, _tensors(own), work)
        return result

    def _capture(self, key: Hashable, inputs: list[Tensor], work: Callable[[], Any]) -> None:
        if self._recorder is None or key in self._too_large:
            return
        try:
            self._graphs[key] = _Graph(inputs, *self._recorder.record(work))
        except RuntimeError as error:
            if is_out_of_memory(error):
                self._too_large.add(key)
                cause = "out of memory, for one size of batch"
            else:
                self._recorder, cause = None, str(error).partition("\n")[0]
            log.warning("Going on without CUDA graphs, which is slower (%s)", cause)


def _tensors(leaves: list[Any]) -> list[Tensor]:
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]
