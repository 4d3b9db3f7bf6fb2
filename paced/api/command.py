"""`/paced`, as typed in a session."""

import re

from paced.api import asking, gating, steering
from paced.api.call import Call
from paced.api.gating import ModParams
from paced.claude import budget_spec, payloads
from paced.core import events as ev
from paced.core.config import PRIORITIES
from paced.core.state import Refusal
from paced.shapes import CommandAnswer
from paced.words import status as status_text
from paced.words.amounts import POINTS

USAGE = """\
/paced                     usage, sessions and holds
/paced go                  spend the reserve until the reset
/paced allow POINTS        let agents use more of this week
/paced priority [LEVEL]    foreground, background, idle or auto
/paced budget [SPEC|off] [task]
/paced queue [TASK]        list the jobs, or queue one
/paced report              what jobs did while you were away
/paced context [pane|band|off]"""


class CommandParams(ModParams):
    args: str = ""
    can_submit: bool = True  # `claude -p` exits before a prompt from a command is run


def run(call: Call, params: CommandParams) -> CommandAnswer:
    """Carry out `/paced ARGS` for a session."""
    caller, speaker = gating.identify(call, params)
    call.apply(ev.Start(caller, "mod", payloads.mod_cost_usd(params.usage)))
    session = call.m.state.sessions[caller.session or ""]
    word, rest = (*params.args.split(maxsplit=1), "", "")[:2]
    try:
        answer = _run(call, params, session.id, word.lower(), rest.strip())
    except (Refusal, ValueError) as error:
        answer = CommandAnswer(text=str(error), failed=True)
    told = gating.tell(call, caller, speaker)
    answer.status, answer.budgeted = told.status, told.budgeted
    return answer


def _run(call: Call, params: CommandParams, session: str, word: str, rest: str) -> CommandAnswer:
    env = params.env
    if word in ("", "status"):
        return CommandAnswer(text=status_text.render(asking.get_status(call, params), env.get("TZ"), session))
    if word == "go":
        released = steering.release(call, steering.ReleaseParams(session, spend=True, env=env))
        own = call.m.state.sessions[session]
        if own.hold or own.stop:  # by something that no pass lifts, such as a budget
            return CommandAnswer(text=released.text, failed=True)
        return CommandAnswer(text="This session may spend the reserve until the reset.")
    if word == "allow" and re.fullmatch(POINTS, rest):
        return CommandAnswer(
            text=steering.allow(call, steering.AllowParams(points=float(rest.rstrip("%")), env=env)).text
        )
    if word == "priority" and not rest:
        status = asking.get_status(call, params)
        return CommandAnswer(
            text=f"Priority is {next(each.priority for each in status.sessions if each.id == session)}."
        )
    if word == "priority" and rest.lower() in (*PRIORITIES, "auto"):
        priority = next((each for each in PRIORITIES if each == rest.lower()), None)
        return CommandAnswer(
            text=steering.set_priority(call, steering.PriorityParams(session, priority, env=env)).text
        )
    if word == "budget":
        task = ""
        if rest:
            spec, task = (None, "") if rest.lower() == "off" else budget_spec.split(rest)
            if task and not params.can_submit:
                raise Refusal(
                    "Nothing was run. In `claude -p`, set PACED_BUDGET or use `paced run --budget`."
                )
            call.apply(ev.SetBudget(spec, session))
        return CommandAnswer(
            text=steering.budget(call, steering.BudgetParams(None, session, env=env)).text, task=task or None
        )
    return CommandAnswer(text=USAGE, failed=word != "help")
