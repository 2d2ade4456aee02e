"""Which files a run takes: filters, their patterns, and lists of names."""
