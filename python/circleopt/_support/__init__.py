"""Plumbing that knows nothing of models: wording, tables, progress bars, text files and flags."""
