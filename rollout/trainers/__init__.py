"""Adapters for trainers that choose their own prompts and compute their own advantages."""
