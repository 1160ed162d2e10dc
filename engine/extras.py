"""Which extra of the package brings which library."""

_EXTRAS = dict.fromkeys(["telegram", "discord", "aiohttp"], "bots") | dict.fromkeys(
    ["torch", "numpy", "sentencepiece", "safetensors", "bm25s", "jieba", "yaml"], "model"
)


def missing_extra(error: ModuleNotFoundError) -> str:
    """How to install what is missing. Raises the error again if no extra would help."""
    if error.name not in _EXTRAS:
        raise error
    return f'This needs {error.name}; in the checkout, run: pip install ".[{_EXTRAS[error.name]}]"'
