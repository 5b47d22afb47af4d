"""A program that stands in for a PID namespace and a tmpfs: it runs one job, and clears up.

It stays outside the job's confinement, adopts the job's orphans, and outlives fixloop if that is
killed. It starts for every job, so it imports little, and of fixloop only the broker.
"""

import _socket
import ctypes
import marshal
import os
import resource
import select
import struct
import sys

from fixloop.sandbox.broker import answer, call, parent_and_group, processes

_LIBC = ctypes.CDLL(None, use_errno=True)
_KEEP_CAPABILITIES, _SUBREAPER, _NO_NEW_PRIVILEGES, _AMBIENT = 8, 36, 38, 47
_SET_FILTER, _NEW_LISTENER = 1, 8
_ADD_RULE, _RESTRICT_SELF = 445, 446
_CAPABILITIES_V3, _DAC_OVERRIDE, _DAC_READ_SEARCH, _KILL = 0x20080522, 1, 2, 5
_SIGKILL = 9


def _capabilities() -> tuple["ctypes.Array[ctypes.c_char]", list[int], list[int]]:
    """The header for `capset`, the sets held, and the capability to reach a Python in /root."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_V3, 0))
    held = ctypes.create_string_buffer(24)
    call("capget", header, held)
    sets = list(struct.unpack("6I", held.raw))
    # Docker grants only the wider of the two. Landlock bounds either.
    rights = [right for right in (_DAC_READ_SEARCH, _DAC_OVERRIDE) if sets[1] >> right & 1]
    return header, sets, rights[:1]


def _leave_root(user: int) -> None:
    header, _, rights = _capabilities()
    call("prctl", _KEEP_CAPABILITIES, 1, 0, 0, 0)
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)
    kept = sum(1 << right for right in rights)
    call("capset", header, struct.pack("6I", kept, kept, kept, 0, 0, 0))
    for right in rights:
        call("prctl", _AMBIENT, 2, right, 0, 0)


def _act_as(user: int) -> None:
    """Gives root the job's rights on files, so that the broker can do no more than the job."""
    header, sets, rights = _capabilities()
    os.setgroups([])
    _LIBC.setfsgid(user)
    _LIBC.setfsuid(user)
    sets[0], sets[3] = sum(1 << right for right in [*rights, _KILL]) & sets[1], 0
    call("capset", header, struct.pack("6I", *sets))


def _confine(
    ruleset: int, own: list[tuple[str, int]], program: bytes, numbers: dict[str, int]
) -> int:
    """Applies Landlock and seccomp. Returns the descriptor on which filtered calls arrive."""
    for path, rights in own:
        fd = os.open(path, os.O_PATH)
        call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, fd), 0)
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    code = ctypes.create_string_buffer(program)
    where = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    try:
        return call("syscall", numbers["seccomp"], _SET_FILTER, _NEW_LISTENER, where)
    except OSError as error:
        raise OSError(f"seccomp refused a listener ({os.strerror(error.errno or 0)})") from None


def _send(channel: _socket.socket, fd: int) -> None:
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", fd))])


def _receive(channel: _socket.socket) -> int | None:
    """Receives the seccomp listener, or None if the job is not confined or failed before that."""
    sent = channel.recvmsg(1, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)[1]
    return int(struct.unpack("i", sent[0][2])[0]) if sent else None


def _end_all() -> None:
    """Kills every process of the job.

    Only direct children are killed, as their ids cannot be reused. Their children are then adopted
    and killed in turn.
    """
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return
        children = [p for p in processes() if parent_and_group(p)[0] == os.getpid()]
        for child in children:
            os.kill(child, _SIGKILL)
        for child in children:
            os.waitpid(child, 0)


def _wait(
    job: int, lifeline: int, listener: int | None, names: dict[int, str], folders: list[str]
) -> int:
    """Serves the job's filtered calls until it ends, and returns its exit code.

    The `lifeline` pipe closes when fixloop wants the job stopped, or has died.
    """
    events = select.poll()
    for fd in (os.pidfd_open(job), lifeline, listener):
        if fd is not None:
            events.register(fd, select.POLLIN)
    while lifeline not in (ready := dict(events.poll(100))):
        if listener is not None and ready.get(listener, 0) & select.POLLIN:
            answer(listener, names, folders)
        while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
            if reaped[0] == job:
                code = os.waitstatus_to_exitcode(reaped[1])
                return code if code >= 0 else 128 - code
    if os.getpgid(job) == job:
        os.killpg(job, _SIGKILL)  # All at once, so that none forks while another is killed.
    return 128 + _SIGKILL


def _remove(root: str, kept: str | None) -> None:
    # These two follow no link, at any depth.
    if os.path.lexists(root):
        paths = {f"{root}/{name}" for name in os.listdir(root)} - {kept} if kept else {root}
        script = 'rm -rf "$@" 2>/dev/null || { chmod -R u+rwx "$@"; rm -rf "$@"; }'
        arguments = ["sh", "-c", script, "sh", *paths]
        os.waitpid(os.posix_spawn("/bin/sh", arguments, {"PATH": "/usr/bin:/bin"}), 0)


def main() -> int:
    with open(int(sys.argv[1]), "rb") as file:
        order = marshal.load(file)
    root, user, lifeline = order["root"], order["user"], order["lifeline"]
    confinement = order["confinement"]
    names = {number: name for name, number in confinement[3].items()} if confinement else {}
    call("prctl", _SUBREAPER, 1, 0, 0, 0)
    fresh = [folder for folder in order["folders"] if folder != order["kept"]]
    if not order["kept"]:
        os.mkdir(root, 0o700)
    try:
        for folder in fresh:
            os.mkdir(folder)
        for link, target in order["links"].items():
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(target, link)
        for folder in [root, *fresh] if user else []:
            os.chown(folder, user, user)
        ours, theirs = _socket.socketpair()
        if job := os.fork():
            theirs.close()
            if user:
                _act_as(user)
            return _wait(job, lifeline, _receive(ours), names, order["folders"])
        try:
            os.setsid()
            os.close(lifeline)
            os.chdir(order["folders"][0])
            if user:
                _leave_root(user)
            for name, value in order["limits"].items():
                hard = resource.getrlimit(limit := getattr(resource, name))[1]
                resource.setrlimit(limit, (value if hard < 0 else min(value, hard),) * 2)
            if confinement:
                _send(theirs, _confine(*confinement))  # Both descriptors close on exec.
            for ignored in (13, 25):  # Python ignores SIGPIPE and SIGXFSZ, and exec keeps that.
                _LIBC.signal(ignored, None)
            os.execve(order["command"][0], order["command"], order["variables"])
        except BaseException as error:
            print(error, file=sys.stderr, flush=True)
        os._exit(1)
    finally:
        if user:
            _LIBC.setfsuid(0)
            _LIBC.setfsgid(0)
        _end_all()
        _remove(root, order["kept"])


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as fault:
        sys.exit(str(fault))
