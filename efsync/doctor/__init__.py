"""Reads the settings of a host, its mounts and buckets, and says how to mend them. Changes nothing."""
