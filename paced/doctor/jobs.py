"""The check of the queue, and of whether this machine will let it last the night."""

import os

from paced.core.jobs.record import JobError
from paced.doctor.finding import Finding, broken, ok, warning
from paced.jobs import cautions, starter
from paced.shapes import Status
from paced.store import job_db
from paced.words import jobs as job_text
from paced.words import queue as queue_text

MOST_NAMED = 3


def check_queue(status: Status) -> Finding:
    try:
        with job_db.reading() as jobs:
            found, damaged, switches = jobs.all(float("inf")), sorted(jobs.damaged), jobs.switches()
            needs_runner = starter.has_work(jobs)
    except JobError as error:
        return broken("its database cannot be opened", str(error), "No job can run until that is mended.")
    if damaged:
        return broken(
            "damaged records",
            queue_text.damage(damaged),
            f"Add them again, and remove these: paced queue rm {' '.join(damaged)}",
        )
    live = [job for job in found if job.is_live]
    faults = [(f"The queue is paused: {switches.paused_for}.", "`paced queue resume` lets it go on.")] * bool(
        switches.paused_for
    )
    if needs_runner and not starter.runner_pid():
        faults.append(
            ("Jobs are waiting, and there is no runner to start them.", "`paced queue` starts one.")
        )
    folders = {job.orders.folder for job in live if job.orders.folder}
    stopped = [
        job for job in found if job.state == "needs_you" and job.cause in ("setup", "moved", "payer", "git")
    ]
    faults += [
        (f"Job {job.id} needs you: {job_text.why(job)}.", f"`{job_text.next_command(job)}`.")
        for job in stopped[:MOST_NAMED]
    ]
    gone = sorted(each for each in folders if not os.path.isdir(each))
    faults += [
        (f"Jobs are to run in {each}, which is not there.", "They will need you.")
        for each in gone[:MOST_NAMED]
    ]
    # Someone who queues nothing need not hear of the night, unless this very folder is closed to a service.
    faults += cautions.for_the_night([os.getcwd(), *folders], with_the_machine=job_db.folder().exists())
    if faults:
        return warning(
            "something may stop a job",
            " ".join(fault for fault, _ in faults),
            " ".join(cure for _, cure in faults).strip(),
        )
    return ok(f"Nothing here should stop a job. Unfinished: {len(live):,}.")
