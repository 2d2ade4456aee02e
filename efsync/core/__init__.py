"""Plain data and small rules that every layer shares: entries, errors, events, results, checksums."""
