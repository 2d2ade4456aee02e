"""Measures storage side by side, through the engine and stores that copies use."""
