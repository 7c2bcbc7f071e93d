"""Tools: typed functions that the policy calls. A mistake in a call is shown, never raised."""
