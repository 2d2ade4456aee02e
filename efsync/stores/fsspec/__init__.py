"""Any other fsspec URL: SFTP, HTTP, archives, and whatever driver is installed."""
