"""The one walk over both sides. A command uses it by supplying a Visitor."""
