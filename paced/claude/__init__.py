"""All that knows Claude Code: its payloads, headers, variables, arguments and transcripts."""
