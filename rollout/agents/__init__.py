"""Agents: what decides the next model call of an episode."""
