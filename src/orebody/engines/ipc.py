"""Tables as bytes, in Arrow's stream format. Only for bytes that Orebody itself wrote."""

import pyarrow as pa

_ON_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def encode(table: pa.Table) -> pa.Buffer:
    """The table's bytes, in a buffer of just their size: a growing one would be copied."""
    measure = pa.MockOutputStream()
    write(table, measure)
    buffer = pa.allocate_buffer(measure.size())
    write(table, pa.FixedSizeBufferWriter(buffer))
    return buffer


def write(table: pa.Table, sink: pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def decode(data: bytes | bytearray | pa.Buffer) -> pa.Table:
    """The table in `data`, which it shares without a copy."""
    table = pa.ipc.open_stream(data, options=_ON_THIS_THREAD).read_all()
    if table.num_rows or not table.num_columns:
        return table
    # An empty table comes back with no chunks, but tasks count on finding one.
    columns = [c if c.num_chunks else pa.nulls(0, c.type) for c in table.columns]
    return pa.Table.from_arrays(columns, schema=table.schema)
