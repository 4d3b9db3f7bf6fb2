"""Methods for the job runner."""

from typing import Annotated

from msgspec import Meta

from paced.api.call import Call, Name, Params
from paced.core import events as ev
from paced.core.effects import JobNews, Returned
from paced.core.jobs import State, starts
from paced.shapes import HoldView, NextJob, Told
from paced.words import jobs as job_text
from paced.words.text import printable

Text = Annotated[str, Meta(max_length=2000)]


class NextJobParams(Params):
    backlog: starts.Backlog = starts.Backlog()


class JobParams(Params):
    job: Name
    state: State
    name: Annotated[Text | None, Meta(description="For the notice. It is not stored.")] = None
    why: Text | None = None
    session: Name | None = None
    has_left: Annotated[bool, Meta(description="It has no process.")] = True
    paused_for: Annotated[
        Text | None, Meta(description="The failure with which it has paused the queue.")
    ] = None


def next_job(call: Call, params: NextJobParams) -> NextJob:
    """Whether a queued job may start now, under the terms in `env`, and how the rest of the backlog should go."""
    planner = starts.Planner(call.m, call.identify(params)[0], params.backlog)
    turn, outlook = planner.turn(), planner.outlook()
    found = turn.hold
    hold = HoldView(found.reason, found.window, found.until_at, job_text.no_room(found)) if found else None
    return NextJob(
        turn.may_start, turn.at_once, hold, outlook.fit, outlook.week_ends_at, outlook.last_starts_at
    )


def job(call: Call, params: JobParams) -> Told:
    """A job has changed its state."""
    if params.has_left:
        call.apply(ev.JobChanged(params.state, params.session))
    text = job_text.notice(params.name or params.job, params.state, params.why)
    call.m.effects.append(JobNews(call.m.now, params.job, params.state, printable(text), params.session))
    if params.paused_for:
        text = job_text.paused(params.paused_for)
        call.m.effects.append(JobNews(call.m.now, params.job, "paused", printable(text), None))
    return Told()


def greeting(call: Call) -> str | None:
    """The line about ended jobs, if this call showed that the person is back."""
    return next(
        (job_text.greeting(each.ended) for each in call.m.effects if isinstance(each, Returned)), None
    )
