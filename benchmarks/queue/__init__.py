"""Times everything around the model: the stores, intake, the worker's loop and the adapters."""
