#include "host/git.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "host/gitconfig.h"

enum {
    CONFIG_BYTES_MAX = 1 << 20,
    INCLUDES_MAX = 16
};

struct user_search {
    const struct caller *caller;
    const char *file; /* the one being read */
    int files_read;
    char name[1024];
    char email[1024];
};

static void read_config(struct user_search *search, const char *path);

/* Expands "~/", and starts a relative path at the file being read. */
static int expand(const struct user_search *search, const char *path, char *out)
{
    if (starts_with(path, "~/"))
        return path_clean(out, search->caller->home, path + 2);
    char folder[PATH_MAX];
    if (path_clean(folder, search->file, "..") < 0)
        return -ENAMETOOLONG;
    return path_clean(out, folder, path);
}

/* Of git's conditions, only gitdir: is followed. It is how people keep a work address apart. */
static bool condition_holds(const struct user_search *search, const char *condition)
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

static bool is_include(const struct user_search *search, const struct git_setting *setting)
{
    return strcmp(setting->key, "path") == 0 && (strcmp(setting->section, "include") == 0 ||
                                                 (strcmp(setting->section, "includeif") == 0 &&
                                                  condition_holds(search, setting->subsection)));
}

static void visit_setting(const struct git_setting *setting, void *context)
{
    struct user_search *search = context;
    char path[PATH_MAX];
    bool is_user = strcmp(setting->section, "user") == 0 && !setting->subsection[0];
    if (is_user && strcmp(setting->key, "name") == 0)
        snprintf(search->name, sizeof search->name, "%s", setting->value);
    else if (is_user && strcmp(setting->key, "email") == 0)
        snprintf(search->email, sizeof search->email, "%s", setting->value);
    else if (is_include(search, setting) && expand(search, setting->value, path) == 0)
        read_config(search, path);
}

static void read_config(struct user_search *search, const char *path)
{
    auto_buffer struct buffer text = {0};
    if (search->files_read++ > INCLUDES_MAX ||
        read_file(AT_FDCWD, path, &text, CONFIG_BYTES_MAX) < 0)
        return;
    const char *outer = search->file;
    search->file = path;
    gitconfig_parse(buffer_text(&text), visit_setting, search);
    search->file = outer;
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

void git_describe_user(const struct caller *caller, struct buffer *out)
{
    if (!caller->home[0])
        return;
    struct user_search search = {.caller = caller};
    char path[PATH_MAX];
    const char *xdg = getenv("XDG_CONFIG_HOME");
    if ((xdg && xdg[0] == '/' ? path_join(path, xdg, "git/config")
                              : path_join(path, caller->home, ".config/git/config")) == 0)
        read_config(&search, path);
    if (path_join(path, caller->home, ".gitconfig") == 0)
        read_config(&search, path);
    if (!search.name[0] && !search.email[0])
        return;
    buffer_append_text(out, "[user]\n");
    append_setting(out, "name", search.name);
    append_setting(out, "email", search.email);
}

/* Reads the one-line file FOLDER/NAME, which holds `prefix` and a path. */
static bool read_pointer(const char *folder, const char *name, const char *prefix, char *target)
{
    char path[PATH_MAX];
    auto_buffer struct buffer text = {0};
    if (path_join(path, folder, name) < 0 || read_file(AT_FDCWD, path, &text, PATH_MAX) < 0 ||
        !starts_with(buffer_text(&text), prefix))
        return false;
    buffer_truncate(&text, strcspn(buffer_text(&text), "\r\n"));
    return path_clean(target, folder, buffer_text(&text) + strlen(prefix)) == 0;
}

static bool points_back(const char *entry, const char *project)
{
    char named[PATH_MAX];
    char real[PATH_MAX];
    if (!read_pointer(entry, "gitdir", "", named) || strcmp(path_last(named), ".git") != 0)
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
    if (!read_pointer(project, ".git", "gitdir: ", named) || !realpath(named, common) ||
        path_within(common, project) || !points_back(common, project))
        return false;
    path_drop_last(common);
    if (strcmp(path_last(common), "worktrees") != 0)
        return false;
    path_drop_last(common);
    char objects[PATH_MAX];
    return path_join(objects, common, "objects") == 0 && access(objects, F_OK) == 0;
}

bool git_is_folder(int folder)
{
    return faccessat(folder, "HEAD", F_OK, 0) == 0 &&
           (faccessat(folder, "objects", F_OK, 0) == 0 ||
            faccessat(folder, "commondir", F_OK, 0) == 0);
}
