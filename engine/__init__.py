"""Serves replies from a checkpoint. Knows no platform and no corpus format."""

import os

# Otherwise torch hands some products on a GPU to Triton, which needs a C compiler.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
