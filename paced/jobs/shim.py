"""The `claude` that a wrapper script finds on PATH: it becomes the real one, with the run's terms."""

import os
import signal
import sys

from paced.install.settings import SettingsError
from paced.jobs import launch
from paced.jobs.outcome import EXIT_STOPPED


def main(own_path: str, *words: str) -> None:
    own_folder = os.path.dirname(own_path)
    os.environ["PATH"] = os.pathsep.join(each for each in os.get_exec_path() if each != own_folder)
    dirs = os.environ.pop(launch.PLUGIN_DIRS, "").split(os.pathsep)
    if theirs := [each for each in dirs if each and each != str(launch.folder() / "plugin")]:
        os.environ[launch.PLUGIN_DIRS] = os.pathsep.join(theirs)
    terms = {name: value for name in launch.TERMS if (value := os.environ.get(name))}
    try:
        ready = launch.prepare(["claude", *words], terms)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which `exec` hands on
            signal.signal(number, signal.SIG_DFL)
        os.execvpe("claude", ready.argv, ready.env)
    except launch.UnenforceableError as error:
        print(error, file=sys.stderr)
        sys.exit(EXIT_STOPPED)
    except (SettingsError, OSError) as error:
        sys.exit(f"paced run: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
