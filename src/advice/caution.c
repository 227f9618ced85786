#include "advice/caution.h"

#include <fnmatch.h>
#include <string.h>

#include "base/list.h"
#include "base/path.h"
#include "base/tree.h"
#include "view/parts.h"
#include "workspace/runs_later.h"

enum {
    SEARCH_DEPTH_MAX = 3,
    SEARCH_FOLDERS_MAX = 2000,
};

const char *const credential_places[] = {
    ".aws",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude",
    ".claude.json",
    ".codex",
    ".config/chromium",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/google-chrome",
    ".config/op",
    ".config/rclone",
    ".config/sops",
    ".docker",
    ".gem/credentials",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".m2/settings.xml",
    ".mozilla",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pki",
    ".pypirc",
    ".s3cfg",
    ".ssh",
    ".terraform.d",
    ".vault-token",
    NULL,
};

static const char *const credential_names[] = {
    "*.jks",      "*.kdbx",    "*.key",        "*.keytab",    "*.p12",   "*.pem",
    "*.pfx",      "*_history", "*credential*", "*secret*",    ".env",    ".env.*",
    "*shadow",    "id_dsa*",   "id_ecdsa*",    "id_ed25519*", "id_rsa*", "keys",
    "ssh_host_*", "token",     "*[._-]token",  "token.json",  NULL,
};

static const char *const credential_variables[] = {
    "*ACCESS_KEY*", "*API_KEY*",     "*APIKEY*", "*CREDENTIAL*", "*PASSWD*",
    "*PASSWORD*",   "*PRIVATE_KEY*", "*SECRET*", "*TOKEN",       "*TOKEN_*",
    "*_KEY",        "*_PASS",        "*_PAT",    NULL,
};

static bool matches_any(const char *name, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool names_credential(const char *variable)
{
    return matches_any(variable, credential_variables);
}

/* In anybody's home. The folders above the project say nothing of it, whatever they are called. */
static bool lies_among_credentials(const struct caller *caller, const char *path)
{
    char part[PATH_MAX];
    for (path_join(part, "", path); !path_within(caller->folder, part); path_drop_last(part)) {
        const char *name = path_last(part);
        if (matches_any(name, credential_names))
            return true;
        for (const char *const *place = credential_places; *place; place++)
            if (path_within(path + (name - part), *place))
                return true;
    }
    return false;
}

typedef bool entry_test(const struct dirent64 *entry, int depth);

/* Only so far, since a folder may be huge. */
static bool has_entry(int parent, const char *name, entry_test *test, int depth, int *budget)
{
    auto_close int folder = openat(parent, name, LIST_FOLDER | O_CLOEXEC);
    struct listing listing = {.fd = folder};
    for (const struct dirent64 *entry; folder >= 0 && (entry = listing_next(&listing));)
        if (test(entry, depth) ||
            (entry->d_type == DT_DIR && depth < SEARCH_DEPTH_MAX && --*budget > 0 &&
             has_entry(folder, entry->d_name, test, depth + 1, budget)))
            return true;
    return false;
}

static bool holds(const char *path, entry_test *test)
{
    return has_entry(AT_FDCWD, path, test, 0, &(int){SEARCH_FOLDERS_MAX});
}

static bool is_socket(const struct dirent64 *entry, int depth)
{
    (void)depth;
    return entry->d_type == DT_SOCK;
}

/* Deeper down, any tree of source has some name like "secrets.py" or "ca.pem". */
static bool is_credential(const struct dirent64 *entry, int depth)
{
    return depth == 0 ? matches_any(entry->d_name, credential_names)
                      : is_one_of(entry->d_name, credential_places) ||
                            (entry->d_type != DT_DIR && is_env_file_name(entry->d_name));
}

static bool holds_credentials(const struct caller *caller, const char *path)
{
    auto_close int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (const char *const *place = credential_places; *place; place++) {
        const char *in_home = path_below(path, caller->home);
        const char *rest = in_home ? path_below(*place, in_home) : NULL;
        if (faccessat(folder, rest ? rest : *place, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    }
    return holds(path, is_credential);
}

static const char *judge_reading(const struct caller *caller, const char *path)
{
    static const char *const shared_folders[] = {"/dev/shm", "/home", "/media",   "/mnt",
                                                 "/root",    "/tmp",  "/var/tmp", NULL};
    char parent[PATH_MAX];
    struct stat info;
    path_clean(parent, path, "..");
    if (caller_home_within(caller, path) || strcmp(parent, "/home") == 0)
        return "is a whole home, or holds one";
    if (is_system_top(path) || is_one_of(path, shared_folders))
        return "is a whole folder of the system";
    if (lies_among_credentials(caller, path))
        return "looks like a place for keys or credentials";
    if (stat(path, &info) == 0 && S_ISSOCK(info.st_mode))
        return "is a socket, which gives whatever its server can do";
    return holds_credentials(caller, path) ? "has keys or credentials in it" : NULL;
}

static bool touches_search_path(const char *path)
{
    const char *value = getenv("PATH");
    auto_free char *list = value ? strdup(value) : NULL;
    char real[PATH_MAX];
    for (char *rest = list, *folder; (folder = strsep(&rest, ":"));)
        if (folder[0] == '/' && realpath(folder, real) &&
            (path_within(real, path) || path_within(path, real)))
            return true;
    return false;
}

static bool runs_later(const struct caller *caller, const char *path)
{
    char part[PATH_MAX];
    bool git_obeys_it = false;
    for (path_join(part, "", path); !path_within(caller->folder, part); path_drop_last(part)) {
        const char *name = path_last(part);
        if (is_one_of(name, runs_later_names) || (git_obeys_it && strcmp(name, ".git") == 0))
            return true;
        git_obeys_it |= is_one_of(name, runs_later_git_names);
    }
    return false;
}

/* Services run what is in these: cron's tables, a package manager's hooks, a boot loader's menu. */
static bool is_for_services(const char *path)
{
    return path_within(path, "/boot") || path_within(path, "/run") ||
           (path_within(path, "/var") && !path_within(path, "/var/tmp"));
}

/* The part of a path below anybody's home, or NULL. */
static const char *below_a_home(const struct caller *caller, const char *path)
{
    const char *rest = caller->home[0] ? path_below(path, caller->home) : NULL;
    const char *account = path_below(path, "/home");
    if (!rest && account && strchr(account, '/'))
        rest = strchr(account, '/') + 1;
    return rest ? rest : path_below(path, "/root");
}

static const char *judge_writing(const struct caller *caller, const char *path)
{
    const char *in_home = below_a_home(caller, path);
    struct stat info;
    if (runs_later(caller, path))
        return "holds settings that programs on the host obey";
    if ((stat(path, &info) == 0 && S_ISSOCK(info.st_mode)) || holds(path, is_socket))
        return "is or holds a socket, which gives whatever its server can do";
    if (path_within(path, caller->folder) && !reason_not_to_share(caller))
        return NULL;
    if (is_in_system(path) || is_system_top(path) || (!in_home && is_for_services(path)))
        return "belongs to the system";
    if (caller_home_within(caller, path) || (in_home && in_home[0] == '.'))
        return "holds settings that programs on the host obey";
    return touches_search_path(path) || (in_home && path_within(in_home, "bin"))
               ? "holds programs of your PATH"
               : NULL;
}

static const char *by_either_name(const char *(*judge)(const struct caller *, const char *),
                                  const struct caller *caller, const char *path)
{
    char real[PATH_MAX];
    const char *caution = judge(caller, path);
    return caution || !realpath(path, real) ? caution : judge(caller, real);
}

const char *caution_of_reading(const struct caller *caller, const char *path)
{
    return by_either_name(judge_reading, caller, path);
}

const char *caution_of_writing(const struct caller *caller, const char *path)
{
    return by_either_name(judge_writing, caller, path);
}
