#include "jail/mounting.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/scope.h"

static int set_attributes(int tree, struct mount_attr attributes)
{
    return or_errno(syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes,
                            sizeof attributes));
}

int tree_clone(int folder, const char *path, uint64_t attributes)
{
    unsigned flags =
        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW;
    auto_close int tree = or_errno(syscall(SYS_open_tree, folder, path, flags));
    if (tree < 0)
        return tree;
    /* A copy of a shared mount is its peer: what is mounted on it would appear on the host. */
    struct mount_attr wanted = {.attr_set = attributes, .propagation = MS_PRIVATE};
    int status = set_attributes(tree, wanted);
    return status < 0 ? status : move_fd(&tree);
}

static int set_option(int context, const char *option)
{
    const char *equals = strchr(option, '=');
    if (!equals)
        return or_errno(syscall(SYS_fsconfig, context, FSCONFIG_SET_FLAG, option, NULL, 0));
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)(equals - option), option);
    return or_errno(syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, name, equals + 1, 0));
}

int tree_create(const char *type, const char *const *options, uint64_t attributes)
{
    auto_close int context = or_errno(syscall(SYS_fsopen, type, FSOPEN_CLOEXEC));
    if (context < 0)
        return context;
    int status = or_errno(syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "source", type, 0));
    for (; status == 0 && *options; options++)
        status = set_option(context, *options);
    if (status == 0)
        status = or_errno(syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0));
    if (status < 0)
        return status;
    return or_errno(syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, (unsigned)attributes));
}

int tree_restrict(int tree, uint64_t attributes)
{
    return set_attributes(tree, (struct mount_attr){.attr_set = attributes});
}

int tree_map_ids(int tree, int user_namespace)
{
    struct mount_attr wanted = {
        .attr_set = MOUNT_ATTR_IDMAP,
        .userns_fd = (unsigned)user_namespace,
    };
    return set_attributes(tree, wanted);
}

int tree_attach(int tree, int place)
{
    unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
    return or_errno(syscall(SYS_move_mount, tree, "", place, "", flags));
}

int tree_pick(int tree)
{
    return or_errno(syscall(SYS_fspick, tree, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH));
}

/* Reconfiguring drops the unused dentries, even when it changes nothing. */
int tree_refresh(int picked, bool is_read_only)
{
    int status = is_read_only ? set_option(picked, "ro") : 0;
    return status < 0
               ? status
               : or_errno(syscall(SYS_fsconfig, picked, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0));
}
