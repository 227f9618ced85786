"""older_kernel.py nftables|landlock COMMAND...: runs it as on a kernel that lacks the feature."""

import ctypes
import errno
import os
import socket
import sys

ALLOW, FAIL, EQUALS = 0x7FFF0000, 0x00050000, 4
NETLINK_NETFILTER = 12


class Condition(ctypes.Structure):
    _fields_ = (("index", ctypes.c_uint), ("test", ctypes.c_int), ("data", ctypes.c_uint64 * 2))


FAULTS = {
    "landlock": (b"landlock_create_ruleset", errno.ENOSYS, {}),
    "nftables": (b"socket", errno.EPROTONOSUPPORT, {0: socket.AF_NETLINK, 2: NETLINK_NETFILTER}),
}

name, code, arguments = FAULTS[sys.argv[1]]
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
conditions = (Condition * 2)(*((index, EQUALS, (value,)) for index, value in arguments.items()))
call = seccomp.seccomp_syscall_resolve_name(name)
assert seccomp.seccomp_rule_add_array(rules, FAIL | code, call, len(arguments), conditions) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[2], sys.argv[2:])
