#include "jail/enclosure.h"

#include "base/channel.h"
#include "base/tree.h"
#include "jail/landlock.h"
#include "jail/observer.h"
#include "jail/patches.h"

/* A rule for /proc would show every process, so only the command's first sees these of its own. */
static const char *const own_proc_entries[] = {
    "auxv", "cgroup",    "cmdline", "comm",  "environ",      "fd",   "fdinfo", "limits",
    "maps", "mountinfo", "mounts",  "smaps", "smaps_rollup", "stat", "statm",  "status",
};

int enclosure_furnish(const struct plan *plan, struct error *error)
{
    auto_close int scratch = source_open(&plan->scratch, O_PATH);
    int status = scratch;
    for (size_t i = 0; status >= 0 && i < plan->count; i++) {
        const struct mount *mount = plan->mounts[i];
        if (mount->kind != MOUNT_PRIVATE)
            continue;
        auto_close int folder = make_folders(scratch, mount->text, 0700);
        status = folder < 0 ? folder
                            : (plan->is_lasting ? patches_restore : patches_write)(mount, folder);
    }
    return status < 0 ? fail(error, -status, "cannot make the sandbox's own folders")
                      : move_fd(&scratch);
}

/* Init's own rules hold for the command too, so those must not keep a program from starting. */
static int allow_path(int ruleset, int folder, const char *path, enum opening_kind kind)
{
    auto_close int fd = or_errno(openat(folder, path, O_PATH | O_CLOEXEC));
    return fd == -ENOENT ? 0 : fd < 0 ? fd : landlock_allow(ruleset, fd, kind, true);
}

static int allow_openings(int ruleset, const struct plan *plan, bool only_writable,
                          struct error *error)
{
    for (size_t i = 0; i < plan->opening_count; i++) {
        const struct opening *opening = &plan->openings[i];
        if (only_writable && opening->kind < OPENING_DEVICE)
            continue;
        auto_close int fd = open_exact(opening->path, O_PATH);
        /* One that has gone since, or that the caller cannot reach either, opens nothing. */
        int status = fd == -ENOENT || fd == -EACCES ? 0
                     : fd < 0                       ? fd
                                                    : landlock_allow(ruleset, fd, opening->kind,
                                                                     only_writable || !plan->limits_programs);
        if (status < 0)
            return fail(error, -status, "cannot give Landlock a rule for %s", opening->path);
    }
    int status = only_writable ? 0 : landlock_allow_programs(ruleset, plan);
    return status < 0 ? fail(error, -status, "cannot give Landlock a rule for a program") : 0;
}

static int restrict_init(const struct plan *plan, struct error *error)
{
    auto_close int ruleset = landlock_make_ruleset();
    int status = ruleset < 0 ? ruleset : allow_path(ruleset, AT_FDCWD, "/", OPENING_READ);
    if (status == 0)
        status = allow_path(ruleset, AT_FDCWD, "/dev/ptmx", OPENING_DEVICE);
    if (status == 0)
        status = allow_path(ruleset, AT_FDCWD, "/dev/pts", OPENING_DEVICE);
    if (status == 0 && allow_openings(ruleset, plan, true, error) < 0)
        return -error->code;
    if (status == 0)
        status = landlock_enforce(ruleset);
    return status < 0 ? fail(error, -status, "cannot apply Landlock") : 0;
}

int enclosure_prepare(struct enclosure *enclosure, const struct plan *plan, struct error *error)
{
    if (restrict_init(plan, error) < 0)
        return -error->code;
    enclosure->plan = plan;
    enclosure->ruleset = landlock_make_ruleset();
    if (enclosure->ruleset < 0 || channel_pair(enclosure->arrivals) < 0)
        return fail(error, errno, "cannot prepare the command's confinement");
    return allow_openings(enclosure->ruleset, plan, false, error);
}

int enclosure_renew(struct enclosure *enclosure)
{
    enclosure->ruleset = landlock_make_ruleset();
    return enclosure->ruleset < 0
               ? enclosure->ruleset
               : allow_openings(enclosure->ruleset, enclosure->plan, false, &(struct error){0});
}

int enclosure_enter(const struct enclosure *enclosure, int terminal)
{
    int ruleset = enclosure->ruleset;
    auto_close int self = or_errno(open("/proc/self", O_PATH | O_CLOEXEC));
    int status = self < 0 ? self : 0;
    for (size_t i = 0; status == 0 && i < COUNT_OF(own_proc_entries); i++)
        status = allow_path(ruleset, self, own_proc_entries[i], OPENING_READ);
    if (status == 0 && terminal >= 0)
        status = landlock_allow(ruleset, terminal, OPENING_DEVICE, false);
    if (status == 0)
        status = landlock_enforce(ruleset);
    auto_close int listener = status < 0 ? status : observer_load_filter(enclosure->plan);
    return listener < 0 ? listener
                        : channel_send(enclosure->arrivals[1], "", 1, &(struct fds){{listener}, 1});
}

int enclosure_take_listener(const struct enclosure *enclosure)
{
    auto_fds struct fds fds = {0};
    int status = channel_receive(enclosure->arrivals[0], &(char){0}, 1, &fds);
    return status < 0 ? status : fds.count == 1 ? fds.items[--fds.count] : -EPROTO;
}
