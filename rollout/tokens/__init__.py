"""Between messages and token ids. Sampled tokens are kept as they are; only new text is encoded."""
