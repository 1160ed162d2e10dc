"""The answer book: exact answers to known questions, looked up before the model is asked."""
