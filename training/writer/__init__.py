"""The writer: learns a novel's style from word vectors, and continues a text in it."""
