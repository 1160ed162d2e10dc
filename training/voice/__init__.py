"""What makes a checkpoint speak as one person: the decoder to start from, and the bank."""
