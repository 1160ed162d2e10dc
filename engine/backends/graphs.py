"""The back end for a GPU. A recurrent net has many tiny kernels; a CUDA graph launches them all."""

import gc
import logging
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, TypeVar, TypeVarTuple, cast

import torch
from torch import Tensor
from torch.nn import functional

from engine.backends.base import bucket
from engine.backends.device import is_out_of_memory
from engine.backends.pytorch.backend import TorchBackend
from engine.model.layers import Layer
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import PAD
from engine.text.turns import TURN_TOKENS

Args = TypeVarTuple("Args")
R = TypeVar("R")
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
            torch.cuda.set_device(self._stream.device)  # or CUDA would start on GPU 0 as well
            with suppress(torch.OutOfMemoryError):
                return self._try(work)
            torch.cuda.empty_cache()  # a capture can neither use nor free torch's cached memory
            return self._try(work)

    def _try(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        try:
            return self._capture(work)
        except RuntimeError:
            # A failed capture may invalidate its memory pool, and leaves the random generator
            # unusable until another capture succeeds.
            self._pool = torch.cuda.graph_pool_handle()
            with suppress(RuntimeError):
                self._capture(self._spare.clone)
            self._pool = torch.cuda.graph_pool_handle()
            raise

    def _capture(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        graph, caller = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self._stream.device)
        # Not `torch.cuda.graph`, which first waits for the whole device and empties its cache.
        with torch.cuda.stream(self._stream), ExitStack() as afterwards:
            gc.disable()  # freeing an old graph during a capture would invalidate the capture
            afterwards.callback(gc.enable)
            # Starting a capture writes to the shared random state, so wait for the caller's work.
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
    arguments must keep its address. Tensors may be nested in tuples; each other value, told
    apart by its `repr`, gets a graph of its own.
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

    def run(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """Tensors may come from the host. The next run may overwrite those that come back."""
        if not self.fixed_shapes:
            return function(*args)
        key = function, _map(_signature, args)
        if graph := self._graphs.get(key):
            for static, given in zip(graph.inputs, _tensors(args), strict=True):
                if static is not given:
                    static.copy_(given, non_blocking=True)
            graph.replay()
            return cast(T, graph.outputs)
        own = _map(lambda x: x.to(self._device, copy=True) if isinstance(x, Tensor) else x, args)
        result = function(*own)  # which also lets the libraries set up before the capture
        self._capture(key, _tensors(own), lambda: function(*own))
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


def _map(change: Callable[[Any], Any], tree: Any) -> Any:
    if not isinstance(tree, tuple):
        return change(tree)
    return getattr(tree, "_make", tuple)(_map(change, part) for part in tree)


def _tensors(tree: Any) -> list[Tensor]:
    if isinstance(tree, tuple):
        return [tensor for part in tree for tensor in _tensors(part)]
    return [tree] if isinstance(tree, Tensor) else []


def _signature(value: Any) -> Hashable:
    # A key that held the back end itself would keep it on the GPU until a garbage collection.
    return (value.shape, value.dtype) if isinstance(value, Tensor) else repr(value)


def _graphed(sentence_encoder: Layer, device: torch.device) -> Layer:
    """With graphs of its own, so that another thread may encode turns while one decodes."""
    graphs, lock = Graphs(device), threading.Lock()

    @torch.inference_mode()
    def encode(ids: Tensor) -> Tensor:
        rows, length = ids.shape
        padding = 0, max(TURN_TOKENS, length) - length, 0, bucket(rows) - rows
        ids = functional.pad(ids, padding, value=PAD).to(device)
        with lock:
            return graphs.run(sentence_encoder, ids)[:rows, :length].clone()

    return encode


class GraphBackend(TorchBackend):
    _tokens_a_pass = 16_384
    _cached_tokens = 60_000  # a whole batch's turns, or each step of a reply would encode them anew

    def __init__(self, model: Seq2Seq, dtype: torch.dtype = torch.float32) -> None:
        model = model.rebuilt().to(dtype)
        encoder = model.sentence_encoder
        super().__init__(model, encoder and _graphed(encoder, model.device))
        self.graphs = Graphs(model.device)
        self.fixed_shapes = self.graphs.fixed_shapes

    def run(self, function: Callable[[*Args], T], *args: *Args) -> T:
        return self.graphs.run(function, *args)

    def in_parts(
        self, work: Callable[[Sequence[T]], list[R]], items: Sequence[T], rows_each: int
    ) -> list[R]:
        return work(items)
