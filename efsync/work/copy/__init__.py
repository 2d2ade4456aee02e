"""What copy does with the entries that the walk finds."""
