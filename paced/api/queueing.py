"""Methods for the job runner."""

from typing import Annotated

from msgspec import Meta

from paced import times
from paced.api import views
from paced.api.call import Call, Name, Params
from paced.api.planning import MORNING
from paced.core.effects import Returned
from paced.core.jobs import news, starts
from paced.core.jobs.record import JobState
from paced.core.usage import accounts
from paced.shapes import NextJob, Told
from paced.words import jobs as job_text
from paced.words.text import printable

Text = Annotated[str, Meta(max_length=2000)]


class NextJobParams(Params):
    backlog: starts.Backlog = starts.Backlog()


class JobParams(Params):
    job: Name
    state: JobState
    name: Annotated[Text | None, Meta(description="For the notice. It is not stored.")] = None
    why: Text | None = None
    session: Name | None = None
    has_left: Annotated[bool, Meta(description="It has no process.")] = True
    paused_for: Annotated[
        Text | None, Meta(description="The failure with which it has paused the queue.")
    ] = None


def next_job(call: Call, params: NextJobParams) -> NextJob:
    """Whether a queued job may start now, under the terms in `env`, and how the rest of the backlog should go."""
    caller = call.identify(params)[0]
    planner = starts.Planner(call.m, caller, params.backlog)
    morning_at = times.coming(MORNING, call.m.now, times.zone(params.env.get("TZ")))
    turn, outlook = planner.turn(), planner.outlook(morning_at)
    found = turn.hold
    hold = (
        views.of_hold(call.m, accounts.find(call.m, caller), found, job_text.no_room(found))
        if found
        else None
    )
    return NextJob(
        turn.may_start,
        turn.at_once,
        hold,
        outlook.fit,
        outlook.week_ends_at,
        outlook.last_starts_at,
        outlook.fit_tonight,
    )


def job(call: Call, params: JobParams) -> Told:
    """A job has changed its state."""
    text = printable(job_text.notice(params.name or params.job, params.state, params.why))
    paused = printable(job_text.paused(params.paused_for)) if params.paused_for else None
    news.hear(
        call.m, call.apply, news.News(params.job, params.state, params.session, params.has_left, text, paused)
    )
    return Told()


def greeting(call: Call) -> str | None:
    """The line about ended jobs, if this call showed that the person is back."""
    return next(
        (job_text.greeting(each.ended) for each in call.m.effects if isinstance(each, Returned)), None
    )
