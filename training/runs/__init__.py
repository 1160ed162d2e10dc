"""A resumable run, from its plan to a published checkpoint."""
