"""Results pickled by release 0.1 name this module. The code is in _optimize/report.py."""

from ._optimize.report import Event as Event
from ._optimize.report import Report as Report
