"""Sealing: what is done to a sandbox, and shown about it, before an untrusted command runs."""
