"""Classic hooks: what their inputs mean, and what each event may be answered with."""

from paced.claude.values import Json

# Claude Code submits these itself, and only the text tells them from a person's.
_MACHINE_MADE = (
    "<task-notification",
    "<system-reminder",
    "<teammate-message",
    "Your claude.ai usage limit has",
)


def is_by_person(payload: Json) -> bool:
    return not payload.get("agent_id") and not str(payload.get("prompt") or "").lstrip().startswith(
        _MACHINE_MADE
    )


def with_context(event: str, text: str) -> Json | None:
    """No decision goes with it: `allow` would skip the user's permission prompt."""
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}} if text else None


def for_the_user(text: str) -> Json | None:
    return {"systemMessage": text} if text else None


def stop_at_tool(reason: str) -> Json:
    """Both halves are needed: the tool runs unless it is denied, and the model carries on unless it is stopped."""
    denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"continue": False, "stopReason": reason, "hookSpecificOutput": denial}


def refuse_prompt(reason: str) -> Json:
    return {"decision": "block", "reason": reason}
