#include "sandbox/trace.h"

#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "host/executable.h"
#include "view/explain.h"
#include "view/walk.h"

enum {
    LISTED_MAX = 1024, /* of each list */
    NOTICES_MAX = 10,
};

/* Where programs look for what they can do without. */
static const char *const optional_places[] = {"/dev",       "/proc",        "/run",     "/sys",
                                              "/var/cache", "/var/lib/sss", "/var/run", NULL};

static const char *const optional_in_home[] = {".bash_login",
                                               ".bash_profile",
                                               ".bashrc",
                                               ".cache",
                                               ".config/curlrc",
                                               ".config/fontconfig",
                                               ".config/git",
                                               ".config/matplotlib",
                                               ".config/pip",
                                               ".curlrc",
                                               ".fonts",
                                               ".fonts.conf",
                                               ".gitconfig",
                                               ".inputrc",
                                               ".local/lib",
                                               ".local/share/fonts",
                                               ".matplotlib",
                                               ".node_libraries",
                                               ".node_modules",
                                               ".pip",
                                               ".profile",
                                               ".pydistutils.cfg",
                                               ".python_history",
                                               ".terminfo",
                                               ".vimrc",
                                               ".wgetrc",
                                               NULL};

/* What they look for in every folder above their own. */
static const char *const sought_upwards[] = {".cargo",
                                             ".editorconfig",
                                             ".git",
                                             ".npmrc",
                                             ".nvmrc",
                                             ".python-version",
                                             ".tool-versions",
                                             "Cargo.toml",
                                             "HEAD",
                                             "conftest.py",
                                             "go.mod",
                                             "go.work",
                                             "node_modules",
                                             "package.json",
                                             "pyproject.toml",
                                             "pytest.ini",
                                             "rust-toolchain.toml",
                                             "setup.cfg",
                                             "setup.py",
                                             "tox.ini",
                                             "tsconfig.json",
                                             NULL};

static bool is_within_any(const char *path, const char *const *folders)
{
    for (; path && *folders; folders++)
        if (path_within(path, *folders))
            return true;
    return false;
}

static bool is_sought_upwards(const char *path, const char *project)
{
    char folder[PATH_MAX];
    for (path_clean(folder, project, ".."); !path_within(path, folder);)
        path_drop_last(folder);
    return is_within_any(path_below(path, folder), sought_upwards);
}

static bool is_on_path(const struct view *view, const char *path)
{
    char folder[PATH_MAX];
    path_clean(folder, path, "..");
    const char *list = getenv("PATH");
    for (const char *at = list; at && (at = strstr(at, folder)); at++)
        if ((at == list || at[-1] == ':') && strchr(":", at[strlen(folder)]))
            return !view_shows(view, folder);
    return false;
}

static bool is_noise(const struct view *view, enum attempt attempt, const char *path)
{
    const char *in_home = path_below(path, view->home);
    bool is_bare_folder =
        in_home && is_one_of(in_home, (const char *[]){".config", ".local", ".local/share", NULL});
    return is_within_any(path, optional_places) || is_within_any(in_home, optional_in_home) ||
           strstr(path, "/__pycache__") || path_within(path, view->request.state->path) ||
           (attempt <= ATTEMPT_READ && is_sought_upwards(path, view->request.caller->folder)) ||
           (attempt == ATTEMPT_LOOK && (is_bare_folder || is_on_path(view, path)));
}

/* Tools make their own in /tmp and among the home's dot files. Any other was meant for the host. */
static bool is_scratch_folder(const struct view *view, const char *path)
{
    char clean[PATH_MAX];
    if (view->plan.is_flat || path_clean(clean, "/", path) < 0 ||
        plan_find(&view->plan, clean)->kind != MOUNT_PRIVATE)
        return false;
    const char *in_home = path_below(clean, view->home);
    return !in_home || in_home[0] == '.' || access(clean, F_OK) < 0;
}

static void remember(struct strings *list, const char *text)
{
    if (list->count < LISTED_MAX && !strings_contain(list, text))
        strings_add(list, text);
}

/* Each kind has its own allowance, so a flood of one does not hide another. */
static void add_denial(struct result *result, struct denial denial)
{
    if (result_count_denials(result, denial.kind) >= LISTED_MAX)
        denial =
            (struct denial){denial.kind, "more paths", NULL, 1, "only the first 1,024 are listed"};
    result_add_denial(result, denial);
}

static void note_unlisted(struct result *result, const struct view *view, const char *path)
{
    char entry[PATH_MAX];
    char target[PATH_MAX];
    auto_buffer struct buffer fix = {0};
    view_name_program(view, path, entry);
    buffer_append_text(&fix, "--command ");
    text_append_word(&fix, entry);
    /* A shell tries both /bin and /usr/bin, which are mostly one folder. */
    struct sighting folder;
    path_join(target, "", path);
    path_drop_last(target);
    view_walk(view, target, &folder);
    if (path_clean(target, folder.path, path_last(path)) == 0)
        add_denial(result,
                   (struct denial){"exec", target,
                                   is_loader_name(path_last(entry)) ? NULL : buffer_text(&fix), 1,
                                   "it is not among the commands that may start"});
}

static void note_file(struct result *result, const struct view *view, enum attempt attempt,
                      const char *path)
{
    if (attempt == ATTEMPT_MAKE_FOLDER && is_scratch_folder(view, path))
        return;
    /* `mkdir -p` tries every folder on its way, and wants only to pass those that exist. */
    if (attempt == ATTEMPT_MAKE_FOLDER && access(path, F_OK) == 0)
        attempt = ATTEMPT_LOOK;
    bool writes = attempt > ATTEMPT_READ;
    char judged[PATH_MAX];
    if (attempt == ATTEMPT_CHANGE_NAME ? path_clean(judged, path, "..") < 0
                                       : path_join(judged, "", path) < 0)
        return;
    struct explanation why;
    view_explain(view, writes ? ACCESS_WRITE : ACCESS_READ, judged, &why);
    char folder[PATH_MAX];
    path_clean(folder, why.path, "..");
    bool could_work =
        why.exists || (writes && (why.barrier != BARRIER_OUTSIDE || access(folder, F_OK) == 0));
    if (why.barrier == BARRIER_NONE || why.barrier >= BARRIER_PERMISSIONS || !could_work ||
        is_noise(view, attempt, why.path))
        return;
    auto_buffer struct buffer reason = {0};
    buffer_printf(&reason, "it %s", why.reason);
    add_denial(result, (struct denial){writes ? "write" : "read", why.path,
                                       why.fix[0] ? why.fix : NULL, 1, buffer_text(&reason)});
    if (attempt == ATTEMPT_READ)
        remember(&result->trace.opened, why.path);
}

void trace_note(struct result *result, const struct view *view, const struct message *message)
{
    char path[sizeof message->path + 1] = "";
    memcpy(path, message->path, sizeof message->path);
    enum attempt attempt = (enum attempt)message->value;
    if (attempt == ATTEMPT_CONNECT || attempt == ATTEMPT_BIND)
        remember(attempt == ATTEMPT_BIND ? &result->trace.bound : &result->trace.connected, path);
    if (path[0] != '/')
        return;
    if (attempt == ATTEMPT_START_UNLISTED)
        note_unlisted(result, view, path);
    if (attempt == ATTEMPT_START || attempt == ATTEMPT_START_UNLISTED)
        remember(&result->trace.started, path);
    else
        note_file(result, view, attempt, path);
}

void trace_add_notices(struct result *result)
{
    static const char *const verbs[][2] = {
        {"exec", "starting"}, {"read", "reading"}, {"write", "writing"}};
    size_t count = 0;
    for (size_t i = 0; i < result->denial_count * COUNT_OF(verbs); i++) {
        const struct denial *denial = &result->denials[i / COUNT_OF(verbs)];
        const char *const *verb = verbs[i % COUNT_OF(verbs)];
        if (strcmp(denial->kind, verb[0]) != 0 || count++ >= NOTICES_MAX)
            continue;
        strings_addf(&result->notices, "refused %s %s (%" PRIu64 " time%s): %s.%s%s", verb[1],
                     denial->target, denial->count, plural(denial->count), denial->reason,
                     denial->fix ? " To permit it: " : "", denial->fix ? denial->fix : "");
    }
    if (count > NOTICES_MAX)
        strings_addf(&result->notices, "refused %zu more. `holdfast log %s` lists them.",
                     count - NOTICES_MAX, result->id);
}
