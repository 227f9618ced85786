#include "host/mounts.h"

#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "base/list.h"
#include "base/path.h"

enum {
    TABLE_BYTES_MAX = 64 << 20
};

static bool is_octal(char c)
{
    return c >= '0' && c <= '7';
}

/* The kernel writes space, tab, newline and backslash as \ooo. */
static const char *unescape(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (in[0] == '\\' && is_octal(in[1]) && is_octal(in[2]) && is_octal(in[3])) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return text;
}

/* ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS */
static int parse_line(char *line, struct host_mount *mount)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return -EINVAL;
    *tail = '\0';
    tail += 3;
    char *fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    mount->type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (!fields[3] || !fields[4] || !tail)
        return -EINVAL;
    mount->root = unescape(fields[3]);
    mount->point = unescape(fields[4]);
    mount->options = tail;
    return 0;
}

int host_mounts_parse(struct host_mounts *mounts)
{
    for (char *rest = mounts->text.data; rest && *rest;) {
        struct host_mount *items = array_grow(mounts->items, mounts->count, sizeof *items);
        if (!items)
            return -ENOMEM;
        mounts->items = items;
        if (parse_line(strsep(&rest, "\n"), &items[mounts->count]) < 0)
            return -EINVAL;
        mounts->count++;
    }
    return 0;
}

int host_mounts_read(struct host_mounts *mounts, struct error *error)
{
    int status = read_file(AT_FDCWD, "/proc/self/mountinfo", &mounts->text, TABLE_BYTES_MAX);
    if (status == 0)
        status = host_mounts_parse(mounts);
    return status < 0 ? fail(error, -status, "cannot read /proc/self/mountinfo") : 0;
}

bool host_mounts_below(const struct host_mounts *mounts, const char *folder)
{
    for (size_t i = 0; i < mounts->count; i++) {
        const char *rest = path_below(mounts->items[i].point, folder);
        if (rest && rest[0])
            return true;
    }
    return false;
}

void host_mounts_free(struct host_mounts *mounts)
{
    buffer_free(&mounts->text);
    free(mounts->items);
    *mounts = (struct host_mounts){0};
}
