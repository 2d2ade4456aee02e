"""What this machine has: mounts, CPUs and limits."""
