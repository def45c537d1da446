"""Describing a model, as text, as data and as a picture."""
