"""Deciding whether two models compute the same values."""
