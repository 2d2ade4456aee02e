"""Local and network file systems."""
