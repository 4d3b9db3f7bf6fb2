"""What Claude Code sends, and every sentence that a model or a status line is shown."""
