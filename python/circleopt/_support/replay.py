"""An iterator's items, kept on disk so that they can be read again without being held in memory."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from itertools import count
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Replay(Generic[Item]):
    """Each iteration gives all items of `source`, which is read only once and only as far as needed."""

    def __init__(self, source: Iterator[Item]) -> None:
        self._source = source
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        self._offsets = [0]  # where each item starts, and where the next one will
        weakref.finalize(self, self._file.close)

    def __iter__(self) -> Iterator[Item]:
        for index in count():
            if index == len(self._offsets) - 1 and not self._store_next():
                return
            self._file.seek(self._offsets[index])
            yield pickle.load(self._file)

    def _store_next(self) -> bool:
        for item in self._source:
            self._file.seek(self._offsets[-1])
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._offsets.append(self._file.tell())
            return True
        return False
