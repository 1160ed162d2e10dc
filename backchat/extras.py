"""Which extra of the package brings which library."""

from bots.registry import platforms

_MODEL = (
    "bm25s gensim ijson jieba jinja2 numpy pysubs2 safetensors sentencepiece snowballstemmer "
    "torch yaml"
)


def missing_extra(error: ModuleNotFoundError) -> str:
    """How to install what is missing. Raises the error again if no extra would help."""
    extras = dict.fromkeys(_MODEL.split(), "model")
    extras |= {library: "bots" for spec in platforms().values() for library in spec.libraries}
    if error.name not in extras:
        raise error
    return f'This needs {error.name}; in the checkout, run: pip install ".[{extras[error.name]}]"'
