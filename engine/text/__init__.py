"""Text as the model sees it, shared by training and serving."""
