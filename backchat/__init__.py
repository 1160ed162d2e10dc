"""A chat bot that you train and run yourself, in English and Chinese."""
