"""The command: flags in, events out. It holds no logic."""
