"""Which extra of the package brings which library."""

_LIBRARIES = {
    "bots": "aiohttp discord httpx telegram",
    "model": "bm25s gensim ijson jieba jinja2 numpy pysubs2 safetensors sentencepiece torch yaml",
}
_EXTRAS = {name: extra for extra, names in _LIBRARIES.items() for name in names.split()}


def missing_extra(error: ModuleNotFoundError) -> str:
    """How to install what is missing. Raises the error again if no extra would help."""
    if error.name not in _EXTRAS:
        raise error
    return f'This needs {error.name}; in the checkout, run: pip install ".[{_EXTRAS[error.name]}]"'
