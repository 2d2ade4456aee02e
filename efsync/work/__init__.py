"""The units of work, and how a worker carries each out."""
