"""Each backend turns a plan into the words that go before a command."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from .plan import Plan

# What root keeps, by name and number: enough to work on other users' files, too little to undo the sandbox.
CAPABILITIES = {
    "CHOWN": 0,
    "DAC_OVERRIDE": 1,
    "FOWNER": 3,
    "FSETID": 4,
    "SETGID": 6,
    "SETUID": 7,
    "NET_BIND_SERVICE": 10,
}
DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"]


def bubblewrap(plan: Plan) -> list[str]:
    # No --new-session or --die-with-parent: each child has a session of its own, and a watchdog.
    layers = {Path("/"): False} | dict.fromkeys(plan.pinned(), True) | dict(plan.layers())  # a mount cannot be renamed
    mounts = {path: ["--bind" if writable else "--ro-bind", str(path)] for path, writable in layers.items()}
    mounts |= {Path("/dev"): ["--dev"], Path("/proc"): ["--proc"]}
    mounts |= {path: ["--tmpfs"] if path.is_dir() else ["--ro-bind", "/dev/null"] for path in plan.hidden}
    argv = [shutil.which("bwrap") or "bwrap", "--unshare-pid"]
    for path in sorted(mounts):
        argv += [*mounts[path], str(path)]
    argv += [word for path in plan.hidden if mounts[path] == ["--tmpfs"] for word in ("--remount-ro", str(path))]
    if os.geteuid() == 0:
        argv += ["--cap-drop", "ALL", *(word for name in CAPABILITIES for word in ("--cap-add", f"CAP_{name}"))]
    return [*argv, *([] if plan.network else ["--unshare-net"]), "--"]


def landlock(plan: Plan) -> list[str]:
    """Landlock only grants, and each grant covers a whole tree. So a path is left out by granting all around it."""
    hidden = [path for path in plan.hidden if not path.is_socket()]  # it has no say in who connects to one
    closed = [*plan.sealed, *hidden]
    shared = [top for top in (*plan.shared, Path("/dev/shm")) if not any(each.is_relative_to(top) for each in closed)]
    rules = {
        "write": [*map(str, [*plan.writable, *shared]), *DEVICES, "/dev/pts"],
        "sealed": list(map(str, closed)),
        "hidden": list(map(str, hidden)),
        "network": plan.network,
        "capabilities": list(CAPABILITIES.values()),
    }
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("landlock.py")), json.dumps(rules)]


def seatbelt(plan: Plan) -> list[str]:
    """The last rule that matches counts. Paths go in as parameters, so none is read as a part of the profile."""
    parameters: list[str] = []

    def named(path: Path) -> str:
        parameters.append(f"-DP{len(parameters)}={path}")
        return f'(param "P{len(parameters) - 1}")'

    devices = " ".join(f'(literal "{path}")' for path in (*DEVICES, "/dev/dtracehelper"))
    sockets = [path for path in plan.hidden if path.is_socket()]
    profile = [
        "(version 1) (allow default) (deny file-write*)",
        # By these, `osascript`, `open` and `launchctl` would start programs outside the sandbox.
        "(deny appleevent-send) (deny lsopen) (deny job-creation)",
        '(deny mach-lookup (global-name "com.apple.coreservices.appleevents"))',
        f'(allow file-write* {devices} (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))',
        *(
            f"({'allow' if writable else 'deny'} file-write* (subpath {named(path)}))"
            for path, writable in plan.layers()
        ),
        *(f"(deny file-write-unlink (literal {named(path)}))" for path in plan.pinned()),
        *(f"(deny file-read* file-write* (subpath {named(path)}))" for path in plan.hidden),
        *([] if plan.network else ["(deny network*) (allow network* (local unix-socket) (remote unix-socket))"]),
        *(f"(deny network-outbound (remote unix-socket (path-literal {named(path)})))" for path in sockets),
    ]
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(profile), *parameters, "--"]


BACKENDS: dict[str, Callable[[Plan], list[str]]] = {
    "bubblewrap": bubblewrap,
    "landlock": landlock,
    "seatbelt": seatbelt,
}
