"""without_namespaces.py COMMAND...: runs it with the refusals of Docker's default profile."""

import ctypes
import errno
import os
import signal
import sys

ALLOW, FAIL, MASKED_EQUALS = 0x7FFF0000, 0x00050000, 7
NAMESPACE_FLAGS = [1 << bit for bit in (17, 25, 26, 27, 28, 29, 30)]
REFUSED = b"unshare setns mount umount2 pivot_root fsopen open_tree move_mount pidfd_getfd"


class Condition(ctypes.Structure):
    _fields_ = (("index", ctypes.c_uint), ("test", ctypes.c_int), ("data", ctypes.c_uint64 * 2))


seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))


def refuse(name, code, flag=0):
    call = seccomp.seccomp_syscall_resolve_name(name)
    condition = ctypes.byref(Condition(0, MASKED_EQUALS, (flag, flag)))
    assert seccomp.seccomp_rule_add_array(rules, FAIL | code, call, bool(flag), condition) == 0


for name in REFUSED.split():
    refuse(name, errno.EPERM)
for flag in NAMESPACE_FLAGS:
    refuse(b"clone", errno.EPERM, flag)
refuse(b"clone3", errno.ENOSYS)
assert seccomp.seccomp_load(rules) == 0
for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them.
    signal.signal(number, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
