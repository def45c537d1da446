"""Results pickled by release 0.1 name this module. The code is in _compare/difference.py."""

from ._compare.difference import Difference as Difference
