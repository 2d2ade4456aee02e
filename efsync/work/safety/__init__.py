"""Whether an entry may be removed or replaced. Every command that destroys asks here."""
