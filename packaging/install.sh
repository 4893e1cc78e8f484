#!/bin/sh
# Installs this bundle. It needs Python @PYTHON@ and openssl, and no network, compiler or root.
# `./install.sh --help` lists the options, and manual/install.md has the steps.
set -eu

wanted='import platform as p, sys; sys.exit((p.python_implementation(), "%d.%d" % sys.version_info[:2]) != ("CPython", "@PYTHON@"))'

if [ -n "${PYTHON:-}" ]; then set -- "$PYTHON" "$@"; else
    for python in python@PYTHON@ python3 /usr/bin/python@PYTHON@; do
        "$python" -c "$wanted" 2>/dev/null && break
    done
    set -- "$python" "$@"
fi
python=$1
shift
if ! "$python" -c "$wanted" 2>/dev/null; then
    echo "Error: This bundle needs Python @PYTHON@, and ${PYTHON:-the one on the PATH} is not that." >&2
    echo "Install your system's python@PYTHON@ package, or name one: PYTHON=/path/to/python@PYTHON@ $0" >&2
    exit 2
fi

case $0 in */*) here=${0%/*} ;; *) here=. ;; esac
exec "$python" -I -B "$here/setup" install --bundle "$here" "$@"
