#include "host/git.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "base/tree.h"
#include "host/gitconfig.h"

enum {
    CONFIG_BYTES_MAX = 16 << 20, /* of all files together */
    INCLUDES_MAX = 16,           /* that are read for a name */
    OBEYED_MAX = 128,
};

struct search {
    const struct caller *caller;
    const char *file; /* the one being read */
    int files_read;
    size_t bytes_read;
    char name[1024];
    char email[1024];
    const char *top;         /* of the work tree */
    struct strings *obeyed;  /* NULL while only the name is wanted */
    struct strings included; /* those of them that were read */
    int status;
};

static void read_config(struct search *search, const char *path);

/* Expands "~/", and starts a relative path at the file being read. */
static int expand(const struct search *search, const char *path, char *out)
{
    if (starts_with(path, "~/"))
        return path_clean(out, search->caller->home, path + 2);
    char folder[PATH_MAX];
    if (path_clean(folder, search->file, "..") < 0)
        return -ENAMETOOLONG;
    return path_clean(out, folder, path);
}

/* Of git's conditions, only gitdir: is followed. It is how people keep a work address apart. */
static bool condition_holds(const struct search *search, const char *condition)
{
    const char *glob = strchr(condition, ':');
    if (!glob || !starts_with(condition, "gitdir"))
        return false;
    glob++;
    char start[PATH_MAX];
    char pattern[PATH_MAX];
    char git_folder[PATH_MAX];
    bool anchored = glob[0] == '/' || starts_with(glob, "~/") || starts_with(glob, "./");
    int status = anchored ? expand(search, glob, start) : path_clean(start, "/*", glob);
    return status == 0 && path_join(pattern, start, ends_with(glob, "/") ? "*" : "") == 0 &&
           path_join(git_folder, search->caller->folder, ".git") == 0 &&
           fnmatch(pattern, git_folder, starts_with(condition, "gitdir/i") ? FNM_CASEFOLD : 0) == 0;
}

/* What is obeyed is looked for under every condition, as the branch and the remote can change. */
static bool is_include(const struct search *search, const struct git_setting *setting)
{
    return strcmp(setting->key, "path") == 0 &&
           (strcmp(setting->section, "include") == 0 ||
            (strcmp(setting->section, "includeif") == 0 &&
             (search->obeyed || condition_holds(search, setting->subsection))));
}

/* Returns whether it is new. */
static bool note_path(struct search *search, struct strings *paths, const char *path)
{
    if (search->status < 0 || strings_contain(paths, path))
        return false;
    search->status = paths->count < OBEYED_MAX ? strings_add(paths, path) : -EFBIG;
    return search->status == 0;
}

static bool names_programs(const struct git_setting *setting)
{
    return strcmp(setting->section, "core") == 0 &&
           (strcmp(setting->key, "hookspath") == 0 ||
            (strcmp(setting->key, "fsmonitor") == 0 &&
             (setting->is_too_long || strpbrk(setting->value, "./"))));
}

static void visit_for_obeyed(const struct git_setting *setting, void *context)
{
    struct search *search = context;
    const char *value = setting->value;
    char path[PATH_MAX];
    bool includes = is_include(search, setting);
    if (!includes && !names_programs(setting))
        return;
    int status = includes || value[0] == '~' ? expand(search, value, path)
                                             : path_clean(path, search->top, value);
    if (status < 0 || setting->is_too_long) {
        search->status = -EFBIG;
        return;
    }
    note_path(search, search->obeyed, path);
    if (includes && note_path(search, &search->included, path))
        read_config(search, path);
}

static void visit_for_name(const struct git_setting *setting, void *context)
{
    struct search *search = context;
    const char *value = setting->value;
    char path[PATH_MAX];
    if (setting->is_too_long)
        return;
    bool is_user = strcmp(setting->section, "user") == 0 && !setting->subsection[0];
    if (is_user && strcmp(setting->key, "name") == 0) {
        snprintf(search->name, sizeof search->name, "%s", value);
    } else if (is_user && strcmp(setting->key, "email") == 0) {
        snprintf(search->email, sizeof search->email, "%s", value);
    } else if (is_include(search, setting) && expand(search, value, path) == 0 &&
               search->files_read++ < INCLUDES_MAX) {
        read_config(search, path);
    }
}

/* A file that is there but could not be read may name what has to be protected. */
static bool has_worked(struct search *search, int status)
{
    bool is_no_text = status == -EINVAL || status == -ENXIO || status == -EFBIG;
    if (status < 0 && !means_absent(-status) && !is_no_text)
        search->status = status;
    return status >= 0;
}

static int keep_if_plain(int opened)
{
    auto_close int fd = opened;
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return fd < 0 ? fd : negative_errno();
    return S_ISREG(info.st_mode) ? move_fd(&fd) : -EINVAL;
}

/*
 * Only a link could lead to a device between the check and the opening, so none is followed. The
 * file was there a moment ago, so no failure may count as its absence.
 */
static int read_without_proc(const char *path, struct buffer *text, size_t max_bytes)
{
    char real[PATH_MAX];
    auto_close int handle = realpath(path, real) ? keep_if_plain(open_exact(real, O_PATH)) : -1;
    if (handle < 0)
        return -EIO;
    auto_close int fd = keep_if_plain(open_exact(real, O_RDONLY | O_NONBLOCK | O_NOCTTY));
    return fd >= 0 ? read_all(fd, text, max_bytes) : fd == -EACCES ? fd : -EIO;
}

/* A project can name any path, and merely opening a device or a FIFO has effects. */
static int read_if_plain(const char *path, struct buffer *text, size_t max_bytes)
{
    auto_close int handle = keep_if_plain(or_errno(open(path, O_PATH | O_CLOEXEC)));
    if (handle < 0)
        return handle;
    int status = read_file(AT_FDCWD, handle_path(handle).text, text, max_bytes);
    return status == -ENOENT ? read_without_proc(path, text, max_bytes) : status;
}

static void read_config(struct search *search, const char *path)
{
    auto_buffer struct buffer text = {0};
    size_t room = CONFIG_BYTES_MAX - search->bytes_read;
    int status =
        search->obeyed ? read_if_plain(path, &text, room) : read_file(AT_FDCWD, path, &text, room);
    if (status == -EFBIG)
        search->status = status;
    if (!has_worked(search, status))
        return;
    search->bytes_read += text.length;
    /* Git reads on past a NUL, and our parser does not. */
    if (strlen(buffer_text(&text)) != text.length)
        search->status = -EFBIG;
    const char *outer = search->file;
    search->file = path;
    gitconfig_parse(buffer_text(&text), search->obeyed ? visit_for_obeyed : visit_for_name, search);
    search->file = outer;
    /* Such files hold tokens, and init will be a copy of this process. */
    if (text.data)
        explicit_bzero(text.data, text.length);
}

static void append_setting(struct buffer *out, const char *key, const char *value)
{
    if (!value[0])
        return;
    buffer_printf(out, "\t%s = \"", key);
    for (; *value; value++) {
        if (*value == '"' || *value == '\\')
            buffer_append_text(out, "\\");
        buffer_append(out, *value == '\n' ? " " : value, 1);
    }
    buffer_append_text(out, "\"\n");
}

static void read_config_in(struct search *search, const char *folder, const char *name)
{
    char path[PATH_MAX];
    if (folder[0] == '/' && path_join(path, folder, name) == 0)
        read_config(search, path);
}

static void read_global_config(struct search *search)
{
    const char *xdg = getenv("XDG_CONFIG_HOME");
    if (xdg && xdg[0] == '/')
        read_config_in(search, xdg, "git/config");
    else
        read_config_in(search, search->caller->home, ".config/git/config");
    read_config_in(search, search->caller->home, ".gitconfig");
}

void git_describe_user(const struct caller *caller, struct buffer *out)
{
    struct search search = {.caller = caller};
    read_global_config(&search);
    if (!search.name[0] && !search.email[0])
        return;
    buffer_append_text(out, "[user]\n");
    append_setting(out, "name", search.name);
    append_setting(out, "email", search.email);
}

/* Reads the one-line file FOLDER/NAME, which holds `prefix` and a path. */
static int read_pointer(const char *folder, const char *name, const char *prefix, char *target)
{
    char path[PATH_MAX];
    auto_buffer struct buffer text = {0};
    int status = path_join(path, folder, name);
    if (status == 0)
        status = read_if_plain(path, &text, PATH_MAX);
    if (status < 0 || !starts_with(buffer_text(&text), prefix))
        return status < 0 ? status : -EINVAL;
    buffer_truncate(&text, strcspn(buffer_text(&text), "\r\n"));
    return path_clean(target, folder, buffer_text(&text) + strlen(prefix));
}

static bool points_back(const char *entry, const char *project)
{
    char named[PATH_MAX];
    char real[PATH_MAX];
    if (read_pointer(entry, "gitdir", "", named) < 0 || strcmp(path_last(named), ".git") != 0)
        return false;
    path_drop_last(named);
    return realpath(named, real) && strcmp(real, project) == 0;
}

/*
 * The project may be hostile, so nothing in it is believed. Its entry must lie outside it, at
 * COMMON/worktrees/NAME, and name the project. COMMON follows from that layout alone.
 */
bool git_find_repository(const char *project, char *common, char *named)
{
    if (read_pointer(project, ".git", "gitdir: ", named) < 0 || !realpath(named, common) ||
        path_within(common, project) || !points_back(common, project))
        return false;
    path_drop_last(common);
    if (strcmp(path_last(common), "worktrees") != 0)
        return false;
    path_drop_last(common);
    char objects[PATH_MAX];
    return path_join(objects, common, "objects") == 0 && access(objects, F_OK) == 0;
}

static bool holds_file(int folder, const char *name)
{
    struct stat info;
    return fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(info.st_mode);
}

/* `config` counts too, or one apply could take `objects` away and the next bring it with a hook. */
bool git_is_folder(int folder)
{
    return holds_file(folder, "HEAD") &&
           (faccessat(folder, "objects", F_OK, AT_EACCESS) == 0 ||
            holds_file(folder, "commondir") || holds_file(folder, "config"));
}

static bool find_top(struct search *search, const char *folder, char *top)
{
    char git[PATH_MAX];
    for (path_join(top, "", folder);; path_drop_last(top)) {
        if (path_join(git, top, ".git") == 0 && has_worked(search, or_errno(access(git, F_OK))))
            return true;
        if (strlen(top) <= 1)
            return false;
    }
}

bool git_find_top(const char *folder, char *top)
{
    return find_top(&(struct search){0}, folder, top);
}

int git_find_obeyed(const struct caller *caller, const char *folder, struct strings *paths)
{
    char top[PATH_MAX];
    char own[PATH_MAX];
    char common[PATH_MAX];
    char hooks[PATH_MAX];
    struct search search = {.caller = caller, .top = top, .obeyed = paths};
    if (!find_top(&search, folder, top))
        return search.status;
    if (!has_worked(&search, read_pointer(top, ".git", "gitdir: ", own)))
        path_join(own, top, ".git");
    if (!has_worked(&search, read_pointer(own, "commondir", "", common)))
        path_join(common, "", own);
    read_global_config(&search);
    read_config_in(&search, common, "config");
    read_config_in(&search, own, "config.worktree");
    if (path_join(hooks, common, "hooks") == 0)
        note_path(&search, paths, hooks);
    strings_free(&search.included);
    return search.status;
}
