"""What move does beyond a copy."""
