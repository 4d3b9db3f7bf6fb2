"""What the daemon makes of the news that a job has changed its state."""

from collections.abc import Callable

from msgspec import Struct

from paced.core.effects import JobNews
from paced.core.events import Event, JobChanged
from paced.core.jobs.record import JobState
from paced.core.state import Moment


class News(Struct, frozen=True):
    job: str
    state: JobState
    session: str | None
    has_left: bool  # it has no process
    text: str
    paused_text: str | None  # set if this end has paused the queue


def hear(m: Moment, apply: Callable[[Event], object], news: News) -> None:
    """The texts name the job, so they go only into notices. An event may be stored."""
    if news.has_left:
        apply(JobChanged(news.state, news.session))
    m.effects.append(JobNews(m.now, news.job, news.state, news.text, news.session))
    if news.paused_text:
        m.effects.append(JobNews(m.now, news.job, "paused", news.paused_text, None))
