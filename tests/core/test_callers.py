"""What kind of session is calling, and what follows from that."""

import pytest

from tests.core.desk import Desk


@pytest.mark.parametrize(
    ("env", "action"),
    [
        ({"CLAUDE_CODE_ENTRYPOINT": "cli"}, "go"),
        ({"CLAUDE_CODE_ENTRYPOINT": "claude-vscode"}, "go"),
        ({"CLAUDE_CODE_ENTRYPOINT": "cli", "CLAUDE_JOB_DIR": "1"}, "wait"),
        ({"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}, "wait"),
    ],
)
def test_background_work_is_known_on_a_client_that_does_not_say_who_is_attended(env, action):
    desk = Desk()
    desk.respond("meter", 92, 30)
    desk.call("prompt", env, session="A", by_person=True)
    assert desk.ask("A", env=env)["action"] == action
