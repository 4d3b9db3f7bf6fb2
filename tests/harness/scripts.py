"""What the mock model says.

A conversation picks its script with `RUN:name` in a prompt, and gets one step of it for each reply
since then. The place is read from the request itself, so any number of sessions and subagents can
play one script at once, and a request that is sent again gets the same step.
"""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    text: str = ""
    tools: Sequence[tuple[str, dict]] = ()  # (name, input); a step without any ends the turn
    delay_s: float = 0  # before the headers
    stream_s: float = 0  # between the headers and the end of the reply
    until: threading.Event | None = None  # the reply does not end before this is set
    input_tokens: int = 1000
    output_tokens: int = 200
    cache_write_tokens: int = 500
    cache_read_tokens: int = 4000
    cache_ttl: str | None = None  # "5m" or "1h"; by default, the lifetime that the request asks for

    @property
    def tokens(self):
        """The counts by the kinds that are priced apart."""
        return {
            "input": self.input_tokens,
            "output": self.output_tokens,
            "write_5m": 0 if self.cache_ttl == "1h" else self.cache_write_tokens,
            "write_1h": self.cache_write_tokens if self.cache_ttl == "1h" else 0,
            "read": self.cache_read_tokens,
        }


def bash(command="echo hi"):
    return "Bash", {"command": command}


def agent(prompt, **more):
    return "Agent", {"description": "test work", "prompt": prompt, "subagent_type": "general-purpose", **more}


def question(text, *labels):
    options = [{"label": label, "description": label} for label in labels]
    return "AskUserQuestion", {
        "questions": [{"question": text, "header": "Test", "options": options, "multiSelect": False}]
    }


def place(body):
    """The name of the script that a request is playing, if any, and the number of its step."""
    if not body.get("tools"):  # a side request, such as for the session's title, quotes the prompt
        return None, 0
    replies = 0
    for message in reversed(body["messages"]):
        if message["role"] == "assistant":
            replies += 1
            continue
        content = message["content"]
        text = content if isinstance(content, str) else " ".join(block.get("text", "") for block in content)
        if names := re.findall(r"RUN:(\w+)", text):
            return names[-1], replies
    return None, 0
