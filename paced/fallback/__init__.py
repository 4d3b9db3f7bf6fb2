"""The same methods with no daemon."""

import sys

# The keeper of a job that is running during an upgrade from 0.2.0 gets here while the daemon restarts. These
# modules would not fit with those that it has loaded. It outlasts an OSError, and no other error.
if "paced.store.job_record" in sys.modules:
    raise OSError("paced is being upgraded")
