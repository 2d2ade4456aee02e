"""The program behind scripts/benchmark: efsync against its peers, on simulated storage."""
