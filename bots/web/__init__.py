"""`backchat serve`: OpenAI's chat API and one web page, through the same queue as the bots."""

DEFAULT_PORT = 8700
