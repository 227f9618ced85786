#include "host/programs.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/path.h"

int private_program_find(const char *name, char *path, struct error *error)
{
    char folder[PATH_MAX];
    int status = read_link(AT_FDCWD, "/proc/self/exe", folder);
    if (status < 0)
        return fail(error, -status, "cannot find holdfast's own folder");
    path_drop_last(folder);
    if (path_join(path, folder, name) == 0 && access(path, F_OK) == 0)
        return 0;
    path_drop_last(folder);
    if (path_format(path, "%s/libexec/holdfast/%s", folder[1] ? folder : "", name) == 0 &&
        access(path, F_OK) == 0)
        return 0;
    path[0] = '\0';
    return fail(error, ENOENT,
                "%s must be beside holdfast or in ../libexec/holdfast. Install holdfast again",
                name);
}
