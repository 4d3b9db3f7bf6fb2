from paced.store.job_record import Job, Switches


def announce(job: Job) -> None:
    pass


def announce_pause(switches: Switches) -> None:
    pass
