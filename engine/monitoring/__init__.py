"""Health, readiness and metrics of a long-running process. Free of torch."""
