"""Sealed sandboxes for untrusted commands. This library knows nothing of models."""
