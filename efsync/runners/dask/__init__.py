"""Runs units on a Dask cluster."""
