"""`paced-client`. Its commands can run many times a second, so they import next to nothing."""

import posix
import sys

from paced_client.stdio import EXIT_CRASH


def main() -> None:
    command, arguments = sys.argv[1] if sys.argv[1:] else "", sys.argv[2:]
    try:
        if command == "bridge":
            from paced_client import bridge

            code = bridge.run(arguments)
        elif command == "hook":
            from paced_client import hook

            code = hook.run(arguments)
        else:
            from paced_client import commands

            code = commands.run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    except Exception as error:  # the boundary: a bug of ours must not stop anyone's work
        from paced_client import faults

        faults.record(command, error)
        if isinstance(error, ImportError) and sys.flags.no_site:
            raise  # the installation is broken, which the launcher tells the user
        code = 0 if command in ("bridge", "hook") else EXIT_CRASH
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105 (contextlib is too slow to import)
            stream.flush()
        except (OSError, AttributeError):
            pass
    posix._exit(code)  # a normal exit takes a quarter as long again as all the rest
