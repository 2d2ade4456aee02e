"""gc and status: what interrupted jobs leave behind."""
