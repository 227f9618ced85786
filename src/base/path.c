#include "base/path.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int path_format(char *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out, PATH_MAX, format, arguments);
    va_end(arguments);
    return length < 0 || length >= PATH_MAX ? -ENAMETOOLONG : 0;
}

int path_join(char *out, const char *folder, const char *name)
{
    bool slash = folder[0] && name[0] && folder[strlen(folder) - 1] != '/';
    return path_format(out, "%s%s%s", folder, slash ? "/" : "", name);
}

static int append_parts(char *clean, const char *path)
{
    while (*path) {
        size_t length = strcspn(path, "/");
        if (length == 2 && path[0] == '.' && path[1] == '.') {
            path_drop_last(clean);
        } else if (length > 1 || (length == 1 && path[0] != '.')) {
            size_t used = clean[1] ? strlen(clean) : 0;
            if (used + 1 + length >= PATH_MAX)
                return -ENAMETOOLONG;
            clean[used] = '/';
            memcpy(clean + used + 1, path, length);
            clean[used + 1 + length] = '\0';
        }
        path += length + (path[length] == '/');
    }
    return 0;
}

int path_clean(char *out, const char *base, const char *path)
{
    char clean[PATH_MAX];
    memcpy(clean, "/", 2);
    if ((path[0] != '/' && append_parts(clean, base) < 0) || append_parts(clean, path) < 0)
        return -ENAMETOOLONG;
    memcpy(out, clean, strlen(clean) + 1);
    return 0;
}

const char *path_below(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strncmp(path, folder, length) != 0)
        return NULL;
    if (path[length] == '/')
        return path + length + 1;
    return path[length] == '\0' ? path + length : NULL;
}

bool path_within(const char *path, const char *folder)
{
    return path_below(path, folder) != NULL;
}

void path_drop_last(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash)
        path[0] = '\0';
    else
        slash[slash == path] = '\0';
}

const char *path_last(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
