"""What the user asked for: options, and the locations SRC and DST."""
