"""Runs its arguments as on a kernel that has no nftables."""

import ctypes
import errno
import os
import socket
import sys

ALLOW, FAIL, EQUALS = 0x7FFF0000, 0x00050000, 4
NETLINK_NETFILTER = 12


class Condition(ctypes.Structure):
    _fields_ = (("index", ctypes.c_uint), ("test", ctypes.c_int), ("data", ctypes.c_uint64 * 2))


seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
conditions = (Condition * 2)((0, EQUALS, (socket.AF_NETLINK,)), (2, EQUALS, (NETLINK_NETFILTER,)))
call = seccomp.seccomp_syscall_resolve_name(b"socket")
assert seccomp.seccomp_rule_add_array(rules, FAIL | errno.EPROTONOSUPPORT, call, 2, conditions) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
