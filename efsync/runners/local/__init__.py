"""Runs units on this host, in worker processes or in threads."""
