"""The status-line command: pushes the payload, and prints paced's line or the user's own."""

from paced_client import api, codec, stdio

PAYLOAD_DEPTH = 3


def run(arguments: list[str]) -> int:
    wrapped = None
    style: dict[str, object] = {}
    if arguments[:1] == ["--wrap"] and len(arguments) == 2:
        wrapped = arguments[1]
    elif arguments:
        from paced_client import bridge_options

        options = bridge_options.parse(arguments)
        if isinstance(options, int):
            return options
        wrapped, style = options
    raw, payload = stdio.read_object()
    slim = codec.slim(payload, PAYLOAD_DEPTH) or {}

    def push() -> str:
        if api.is_off():
            return ""
        line: str = api.call("push", payload=slim, wrapped=wrapped is not None, style=style)["line"]
        return line

    if wrapped is not None:
        from paced_client import wrap

        if (code := wrap.run(wrapped, raw, push)) is not None:
            return code
        wrapped = None
    elif api.is_off():  # as it is for a probe
        from paced_client import wrap

        wrap.note("given", "")
    if line := push():
        stdio.write(1, line.encode() + b"\n")
    return 0
