"""Show a pandas, polars or Arrow table to DuckDB."""

from typing import TYPE_CHECKING, Any

from eges_c.data.columns import is_pandas, with_index

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def register(connection: "DuckDBPyConnection", source: Any) -> str:
    """Return the table's name in DuckDB. A type that DuckDB lacks becomes text, or wider floats."""
    if type(source).__name__ == "LazyFrame":
        source = source.collect()
    if is_pandas(source):
        connection.register("given", _from_pandas(connection, with_index(source).rename(columns=str)))
    elif not hasattr(source, "__arrow_c_stream__"):
        raise TypeError(
            f"expected a file's path or a pandas, polars or Arrow table, not {type(source).__name__}"
        )
    elif hasattr(source, "columns"):
        connection.register("given", _from_arrow(connection, source))
    else:  # a reader, which gives its rows only once
        connection.register("reader", source)
        connection.execute("CREATE TABLE given AS FROM reader")
    return "given"


def _is_foreign(connection: "DuckDBPyConnection", column: Any) -> bool:
    import duckdb

    try:
        connection.register("given", column)
    except (duckdb.NotImplementedException, duckdb.InvalidInputException):
        return True
    return False


def _from_pandas(connection: "DuckDBPyConnection", frame: Any) -> Any:
    frame = frame.copy(deep=False)
    for at in range(frame.shape[1]):
        if _is_foreign(connection, frame.iloc[:1, [at]]):
            frame.isetitem(at, frame.iloc[:, at].astype("category").cat.rename_categories(str))
    return frame


def _from_arrow(connection: "DuckDBPyConnection", table: Any) -> Any:
    if hasattr(table, "set_column"):
        for at, name in enumerate(table.column_names):
            if _is_foreign(connection, table.select([at]).slice(0, 1)):
                import pyarrow as pa

                kind = (
                    pa.large_list(pa.float32())
                    if str(table.column(at).type).count(": halffloat>")
                    else "string"
                )
                table = table.set_column(at, name, table.column(at).cast(kind))
    elif hasattr(table, "with_columns"):  # polars
        foreign = (name for name in table.columns if _is_foreign(connection, table[:1, [name]]))
        table = table.cast({name: list[float] if table[name].dtype.is_nested() else str for name in foreign})
    return table
