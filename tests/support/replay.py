"""CUDA graphs' rules, on a CPU: a recording keeps addresses and Python's numbers, and nothing else.

It shows whether code is fit to be captured. It says nothing of CUDA's own libraries.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

aten = torch.ops.aten
WAITS = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten._unique2, aten.equal}


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def address(tensor):
    return tensor.untyped_storage().data_ptr()


def pinned(tree):
    """Aliases, which do not follow a tensor that is later pointed at other memory."""
    return tree_map(lambda x: x.detach() if isinstance(x, torch.Tensor) else x, tree)


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.before, self.made = [], {}, {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        masks = func is aten.index.Tensor and any(i.dtype == torch.bool for i in tensors(args[1]))
        assert func.overloadpacket not in WAITS, f"{func} would wait for the GPU in a capture"
        assert not masks, "a boolean index would wait for the GPU in a capture"
        given = {address(x): x.untyped_storage() for x in tensors((args, kwargs))}
        for place, storage in given.items():
            if place not in self.made and place not in self.before:
                self.before[place] = storage, storage.clone()
        result = func(*args, **kwargs)
        assert func is not aten.lift_fresh.default or not result.dim(), "a copy from the host"
        fresh = [address(x) not in given for x in tensors(result)]
        self.made |= {address(x): x.detach() for x in tensors(result) if address(x) not in given}
        if any(fresh) or (func._schema.is_mutable and torch.Tag.inplace_view not in func.tags):
            call = func, pinned(args), pinned(kwargs), pinned(tensors(result)), fresh
            self.calls.append((torch.is_grad_enabled(), *call))
        return result

    def spoil(self):
        for tensor in self.made.values():
            tensor.untyped_storage().fill_(255)

    def replay(self):
        for with_gradients, func, args, kwargs, results, fresh in self.calls:
            with torch.set_grad_enabled(with_gradients), torch.autocast("cpu", enabled=False):
                again = tensors(func(*args, **kwargs))
            for result, value, is_fresh in zip(results, again, fresh, strict=True):
                if is_fresh:
                    result.untyped_storage().copy_(value.untyped_storage())


class TapeRecorder:
    """Stands in for `graphs.Recorder`. As in a shared pool, a replay spoils the others."""

    def __init__(self, device=None):
        self.latest = None

    def record(self, work):
        random = torch.get_rng_state()
        try:
            with Tape() as tape:
                outputs = work()
        finally:
            torch.set_rng_state(random)
            for storage, content in tape.before.values():
                storage.copy_(content)
        tape.before.clear()
        tape.spoil()
        self.latest = tape

        def replay():
            if self.latest is not tape:
                self.latest.spoil()
            self.latest = tape
            tape.replay()

        return replay, outputs


def replay_on_cpu(monkeypatch):
    monkeypatch.setattr("engine.backends.graphs.recorder_for", TapeRecorder)
