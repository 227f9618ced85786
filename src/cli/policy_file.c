#include "cli/policy_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "host/caller.h"
#include "policy/load.h"

void origin_of_caller(struct origin *origin)
{
    if (!getcwd(origin->folder, sizeof origin->folder) || origin->folder[0] != '/')
        origin->folder[0] = '\0';
    caller_named_home(origin->home);
}

/* /dev/stdin and /dev/fd/N may stand for a regular file, but say nothing of where it lies. */
static bool holds_descriptors(const char *folder)
{
    return strcmp(folder, "/dev") == 0 || path_within(folder, "/proc");
}

static int origin_of_file(struct origin *origin, int fd, const char *path)
{
    origin_of_caller(origin);
    struct stat info;
    if (fstat(fd, &info) < 0)
        return negative_errno();
    if (!S_ISREG(info.st_mode))
        return 0;

    /* The kernel followed links before any "..", so the folder cannot be told from the text. */
    char named[PATH_MAX], folder[PATH_MAX];
    if (path_format(named, "%s", path) < 0)
        return -ENAMETOOLONG;
    path_drop_last(named);
    if (!realpath(named[0] ? named : ".", folder))
        return negative_errno();
    return holds_descriptors(folder) ? 0 : path_clean(origin->folder, "/", folder);
}

static int read_policy(const char *path, struct buffer *content, struct origin *origin)
{
    auto_close int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    int status = read_all(fd, content, POLICY_MAX_BYTES);
    return status < 0 ? status : origin_of_file(origin, fd, path);
}

int policy_file_load(struct policy *policy, const char *path, struct error *error)
{
    auto_buffer struct buffer content = {0};
    struct origin origin;
    int status = read_policy(path, &content, &origin);
    if (status == -ENOMEM)
        return out_of_memory(error);
    if (status == -EFBIG)
        return refuse(error, "%.400s: a policy may be at most %d KiB", path,
                      POLICY_MAX_BYTES / 1024);
    if (status < 0)
        return refuse(error, "cannot read the policy %.400s: %s", path, strerror(-status));
    return policy_load(policy, path, buffer_text(&content), content.length, &origin, error);
}
