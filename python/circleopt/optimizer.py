"""Results pickled by release 0.1 name this module. The code is in _optimize/optimizer.py."""

from ._optimize.optimizer import Result as Result
