"""Times the real command line, on a small input and on one ten times the usual size."""
