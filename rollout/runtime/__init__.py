"""Workers, and the episodes that they play."""
