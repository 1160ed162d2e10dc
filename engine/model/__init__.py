"""The encoder-decoder. Shapes: B batch, S source, T target, H hidden, V vocabulary."""
