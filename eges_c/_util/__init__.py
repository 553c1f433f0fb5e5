"""Plumbing that knows nothing of recommending: checks, threads, files and limits."""
