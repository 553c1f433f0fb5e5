"""Read event logs, item tables and edge lists. DuckDB is imported only when a table is read."""
