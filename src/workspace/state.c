#include "workspace/state.h"

#include <string.h>

#include "base/lease.h"
#include "base/path.h"
#include "base/tree.h"

#define SCRATCH "scratch"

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

/* The path is the caller's own choice, so its links are followed. */
static int open_or_make(char *path)
{
    int fd = or_errno(open(path, LIST_FOLDER | O_CLOEXEC));
    if (fd != -ENOENT)
        return fd;
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char cut = *end;
        *end = '\0';
        int status = or_errno(mkdir(path, 0700));
        *end = cut;
        if (status < 0 && status != -EEXIST)
            return status;
    }
    return or_errno(open(path, LIST_FOLDER | O_CLOEXEC));
}

int state_open(struct state *state, const struct caller *caller, struct error *error)
{
    state->fd = choose_path(caller, state->named);
    if (state->fd < 0)
        return fail(error, -state->fd, "set HOLDFAST_HOME to a folder of yours: no state folder");
    state->fd = open_or_make(state->named);
    struct stat info;
    if (state->fd < 0 || fstat(state->fd, &info) < 0 || !realpath(state->named, state->path))
        return fail(error, state->fd < 0 ? -state->fd : errno,
                    "set HOLDFAST_HOME to a folder of yours: cannot use %s", state->named);
    if (info.st_uid != caller->own.uid || (info.st_mode & S_ISVTX))
        return fail(error, EPERM, "set HOLDFAST_HOME to a folder of yours: %s is not yours alone",
                    state->named);
    if ((info.st_mode & ACCESSPERMS) != 0700 && fchmod(state->fd, 0700) < 0)
        return fail(error, errno, "cannot close %s to others", state->named);
    return 0;
}

int state_take_scratch(const struct state *state, const char *id, char *path, struct error *error)
{
    auto_close int parent = make_folders(state->fd, SCRATCH, 0700);
    int status = parent < 0 ? parent : path_format(path, "%s/" SCRATCH "/%s", state->path, id);
    int fd = status < 0 ? status : lease_take(parent, id, 0700);
    return fd < 0 ? fail(error, -fd, "cannot make scratch space in %s", state->named) : fd;
}

void state_remove_scratch(const struct state *state, const char *id)
{
    auto_close int parent = open_beneath(state->fd, SCRATCH, O_PATH);
    if (parent >= 0)
        tree_remove(parent, id);
}

void state_sweep(const struct state *state)
{
    auto_close int parent = open_beneath(state->fd, SCRATCH, O_PATH);
    if (parent >= 0)
        lease_sweep(parent, "", tree_remove);
}
