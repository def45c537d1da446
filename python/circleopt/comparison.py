"""Results pickled by release 0.1 name this module. The code is in _compare/comparison.py."""

from ._compare.comparison import Comparison as Comparison
