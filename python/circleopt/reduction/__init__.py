"""Shrinking a model for as long as it shows a fault."""

from .checks import CommandFails, DiffersFromLiteRT, PassesChangeValues
from .search import MODES, Reduction, reduce

__all__ = ["MODES", "CommandFails", "DiffersFromLiteRT", "PassesChangeValues", "Reduction", "reduce"]
