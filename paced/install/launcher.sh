# Nothing here may exit 2, which blocks a hook's event.
if [ "$1" = --broken ]; then
    shift
elif [ -x "$python" ] && [ -x "$base_python" ]; then
    [ "$1 $2" = "hook --start" ] || exec "$python" -IS "$0" "$@"
    # Once in a session it is worth waiting, to learn whether this Python can run at all.
    "$python" -IS "$0" "$@"
    case $? in
    0) [ ! -d "$0.told" ] || rm -rf "$0.told"; exit 0 ;;
    129 | 130 | 137 | 143) exit 0 ;; # it was ended from outside
    esac
fi

# The rest runs only when the client cannot. These two functions follow paced_client/wrap.py.
note() {
    [ -z "$PACED_PROBE" ] || printf "%s %s\000" "$1" "$2" >>"$PACED_PROBE"
}

# Returns only if the command is already running further out, or does not exist.
show() {
    mark=$(printf "\037")
    case $PACED_WRAPPING in *"$mark$2$mark"*) return ;; esac
    note "$1" "$2"
    [ -n "$2" ] || return
    export PACED_WRAPPING="${PACED_WRAPPING:-$mark}$2$mark"
    /bin/sh -c "$2"
    code=$?
    [ $code = 127 ] || exit $code
}

case $1 in
bridge)
    line=
    while [ $# -gt 0 ]; do
        case $1 in --wrap) line=$2 ;; --wrap=*) line=${1#*=} ;; esac
        shift
    done
    if [ -n "$line" ]; then
        show given "$line"
        show earlier "$earlier_line"
    else
        note given ""
    fi
    [ -z "$notice" ] || echo "paced cannot run. Install it again, then run: paced setup"
    ;;
hook)
    case ${PACED_OFF:-0} in 0 | [Ff][Aa][Ll][Ss][Ee] | [Nn][Oo]) ;; *) exit 0 ;; esac
    [ "$2" = --start ] && [ -n "$notice" ] || exit 0
    # A headless run may show the notice to nobody, so it must not use up the one that a person sees.
    told=$0.told/${CLAUDE_CODE_SESSION_ATTENDED:-1}
    mkdir -p "$0.told" 2>/dev/null
    mkdir "$told" 2>/dev/null || [ ! -d "$told" ] || exit 0
    echo "{\"systemMessage\": \"$notice\"}"
    if [ "$CLAUDE_CODE_SESSION_ATTENDED" = 0 ]; then
        # Claude Code would write over what is added to a plain file.
        stderr=/proc/$CLAUDE_PID/fd/2
        [ -p "$stderr" ] || [ -c "$stderr" ] && echo "[paced] $notice" >>"$stderr"
    fi
    ;;
*)
    echo "${notice:-paced has been uninstalled. To use it again, run: paced setup}" >&2
    exit 69
    ;;
esac
exit 0
