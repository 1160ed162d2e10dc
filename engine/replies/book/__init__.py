"""The answer book: the operator's answers, matched by meaning before the model is asked."""
