"""PyTorch as a back end: the reference, and what a GPU runs."""
