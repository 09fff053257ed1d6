"""A result over a table in memory, for testing what every result inherits."""

import pyarrow as pa

from orebody.tables.result import Result


class Held(Result):
    def __init__(self, columns, size=None, error=None):
        self.table, self._given_size, self._error = pa.table(columns), size, error

    @property
    def schema(self):
        return self.table.schema

    def batches(self):
        yield from self.table.to_batches()
        if self._error:
            raise self._error

    def __len__(self):
        return self.table.num_rows

    def _size(self):
        return self._given_size

    def _metadata(self):
        return {"n_baskets": 7}


def coded(lists):
    plain = pa.array(lists)
    return pa.ListArray.from_arrays(plain.offsets, plain.values.dictionary_encode())
