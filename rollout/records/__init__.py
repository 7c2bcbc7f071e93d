"""The nouns of the service. Nothing here does I/O."""
