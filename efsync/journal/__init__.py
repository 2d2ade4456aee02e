"""The SQLite database that remembers jobs, open transfers and object metadata."""
