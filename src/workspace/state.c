#include "workspace/state.h"

#include <stdio.h>
#include <string.h>

#include "base/lease.h"
#include "base/path.h"
#include "base/tree.h"
#include "policy/quantity.h"

static int choose_path(const struct caller *caller, char *path)
{
    const char *own = getenv("HOLDFAST_HOME");
    const char *xdg = getenv("XDG_STATE_HOME");
    if (own && own[0])
        return path_clean(path, caller->folder, own);
    if (xdg && xdg[0] == '/')
        return path_clean(path, xdg, "holdfast");
    return caller->named_home[0] ? path_clean(path, caller->named_home, ".local/state/holdfast")
                                 : -ENOENT;
}

static int open_and_check(struct state *state, const struct caller *caller, struct error *error)
{
    state->fd = choose_path(caller, state->named);
    if (state->fd < 0)
        return fail(error, -state->fd, "set HOLDFAST_HOME to a folder of yours: no state folder");
    state->fd = make_path(state->named, 0700);
    struct stat info;
    if (state->fd < 0 || fstat(state->fd, &info) < 0 || !realpath(state->named, state->path))
        return fail(error, state->fd < 0 ? -state->fd : errno,
                    "set HOLDFAST_HOME to a folder of yours: cannot use %s", state->named);
    if (info.st_uid != caller->own.uid || (info.st_mode & S_ISVTX))
        return fail(error, EPERM, "set HOLDFAST_HOME to a folder of yours: %s is not yours alone",
                    state->named);
    /* A volume with fsGroup hands down its setgid bit, which every folder below would get too. */
    if ((info.st_mode & (ACCESSPERMS | S_ISGID)) != 0700 && fchmod(state->fd, 0700) < 0)
        return fail(error, errno, "cannot close %s to others", state->named);
    return 0;
}

int state_open(struct state *state, const struct caller *caller, struct error *error)
{
    int status = open_and_check(state, caller, error);
    if (status < 0)
        close_fd(&state->fd);
    return status;
}

int state_scratch_path(const struct state *state, const char *id, char *path)
{
    return path_format(path, "%s/" SCRATCH_FOLDER "/%s", state->path, id);
}

int state_files_path(const struct state *state, const char *id, char *path)
{
    return path_format(path, "%s/" FILES_FOLDER "/%s", state->path, id);
}

int state_open_files(const struct state *state, const char *id)
{
    char path[PATH_MAX];
    int status = path_join(path, FILES_FOLDER, id);
    return status < 0 ? status : open_beneath(state->fd, path, LIST_FOLDER);
}

int state_take_scratch(const struct state *state, const char *id, char *path, struct error *error)
{
    auto_close int parent = make_folders(state->fd, SCRATCH_FOLDER, 0700);
    int status = parent < 0 ? parent : state_scratch_path(state, id, path);
    int fd = status < 0 ? status : lease_take(parent, id, 0700);
    return fd < 0 ? fail(error, -fd, "cannot make scratch space in %s", state->named) : fd;
}

int state_alias_path(const char *id, char *path)
{
    return path_format(path, "/tmp/holdfast-%s", id);
}

int state_remove_alias(const char *id)
{
    char path[PATH_MAX];
    struct stat info;
    if (state_alias_path(id, path) < 0)
        return 0;
    if (lstat(path, &info) < 0)
        return errno == ENOMEM || errno == EIO ? negative_errno() : 0;
    return S_ISLNK(info.st_mode) && info.st_uid == geteuid() ? or_errno(unlink(path)) : 0;
}

static int remove_abandoned(int parent, const char *id)
{
    int status = state_remove_alias(id);
    return status < 0 ? status : tree_remove(parent, id);
}

void state_remove_scratch(const struct state *state, const char *id)
{
    auto_close int parent = open_beneath(state->fd, SCRATCH_FOLDER, O_PATH);
    if (parent >= 0)
        tree_remove(parent, id);
}

int state_remove(const struct state *state, int folder, const char *name)
{
    /*
     * Once it is among the scratch folders, a later run finishes what a kill interrupts. Without a
     * lease, one that starts meanwhile would do so too, and be held up. The caller may have one.
     */
    auto_close int lease = lease_adopt(folder, name);
    auto_close int parent = make_folders(state->fd, SCRATCH_FOLDER, 0700);
    char aside[NAME_MAX + 1];
    snprintf(aside, sizeof aside, "%.100s.removed", name);
    if (parent >= 0 && renameat(folder, name, parent, aside) == 0) {
        tree_remove(parent, aside);
        return 0;
    }
    return tree_remove(folder, name); /* The disk may be too full even for a new name. */
}

void state_sweep(const struct state *state)
{
    auto_close int parent = open_beneath(state->fd, SCRATCH_FOLDER, O_PATH);
    if (parent >= 0)
        lease_sweep(parent, "", remove_abandoned);
}

int state_size_setting(const char *variable, uint64_t *bytes, struct error *error)
{
    static const struct quantity size = {DIMENSION_BYTES, MIB, KIB, 1024 * TIB};
    const char *text = getenv(variable);
    if (text && text[0] && quantity_parse(&size, text, bytes, error) < 0)
        return error_prefix(error, "%s", variable);
    return 0;
}
