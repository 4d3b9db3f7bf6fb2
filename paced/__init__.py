"""Shares one Claude subscription between many Claude Code sessions."""

__version__ = "0.3.0"
