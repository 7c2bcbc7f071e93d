"""Postgres, the only shared state. Queries are functions of a connection; see `Database`."""
