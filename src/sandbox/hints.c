#include "sandbox/hints.h"

#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "sandbox/symptoms.h"

/* What can stand around a path in a line of shell or in a string literal. */
#define SEPARATORS " \t\n'\"`;|&<>()[]{},="

enum {
    WORDS_TRIED_MAX = 256
};

static bool is_hidden(const struct view *view, const char *path, const struct mount *shown_by)
{
    for (size_t i = 0; i < view->hidden.count; i++) {
        const char *hidden = view->hidden.items[i];
        if (path_within(path, hidden) && !(shown_by && path_within(shown_by->inside, hidden)))
            return true;
    }
    return false;
}

/* Is it something that the sandbox has its own of, such as /tmp or /dev/null? */
static bool has_own(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->plan.count; i++)
        if (path_within(view->plan.mounts[i]->inside, path))
            return true;
    return path_within(path, "/proc") || path_within(path, "/sys") || path_within(path, "/dev");
}

/* Root may change any file of its project, so such a refusal is the overlay's. */
static bool is_foreign(const struct mount *mount, const char *path)
{
    struct stat info;
    return mount->kind == MOUNT_LAYER && mount->as_caller && !mount->stand_ins.path &&
           stat(path, &info) == 0 && info.st_uid != mount->source.info.st_uid;
}

static const struct secret *secret_kept_in(const struct view *view, const char *path)
{
    const struct secrets *secrets = &view->request.policy->network.secrets;
    char real[PATH_MAX];
    for (size_t i = 0; i < secrets->count; i++)
        if (secrets->items[i].file && realpath(secrets->items[i].file, real) &&
            strcmp(real, path) == 0)
            return &secrets->items[i];
    return NULL;
}

static bool hint_for_word(struct result *result, const struct view *view, const char *word,
                          const char *last_words)
{
    char named[PATH_MAX];
    char path[PATH_MAX];
    bool in_home = starts_with(word, "~/");
    const char *base = in_home ? view->home : view->request.caller->folder;
    /* Only what the command complained about, so that the hint is seldom beside the point. */
    if (path_clean(named, base, word + (in_home ? 2 : 0)) < 0 ||
        !(strstr(last_words, path_last(named)) || strstr(result->message, word)) ||
        !realpath(named, path) || path_within(path, view->request.state->path))
        return false;
    const struct mount *mount = view_shows(view, path);
    const struct secret *secret = secret_kept_in(view, path);
    if (secret)
        return strings_addf(&result->notices, "%s is hidden from the sandbox. Use $%s instead.",
                            path, secret->name) == 0;
    if (is_hidden(view, path, mount))
        return strings_addf(&result->notices,
                            "%s is hidden from the sandbox. To show it: --read %s", path,
                            path) == 0;
    if (!mount && !has_own(view, path))
        return strings_addf(&result->notices,
                            "%s is outside the sandbox. To permit reading it: --read %s", path,
                            path) == 0;
    if (mount && is_foreign(mount, path) && symptom_shows(SYMPTOM_NO_ACCESS, last_words))
        return strings_addf(&result->notices,
                            "%s has another owner. To permit changing it: --copy always",
                            path) == 0;
    if (mount && mount->requested && (mount->kind == MOUNT_SHIELD || mount->kind == MOUNT_BIND) &&
        symptom_shows(SYMPTOM_NO_ACCESS, last_words))
        return strings_addf(&result->notices,
                            "%s is read-only in the sandbox. To permit writing it: --write %s",
                            path, path) == 0;
    return false;
}

/* Paths come from the arguments alone. From its output, a command could probe the host for any. */
static void hint_at_path(struct result *result, const struct view *view, char *const *arguments,
                         const char *last_words)
{
    for (int tried = 0; *arguments && tried < WORDS_TRIED_MAX; arguments++) {
        if (strpbrk(*arguments, SEPARATORS) && hint_for_word(result, view, *arguments, last_words))
            return;
        auto_free char *copy = strdup(*arguments);
        char *rest = NULL;
        for (const char *word = copy ? strtok_r(copy, SEPARATORS, &rest) : NULL;
             word && tried++ < WORDS_TRIED_MAX; word = strtok_r(NULL, SEPARATORS, &rest))
            if (hint_for_word(result, view, word, last_words))
                return;
    }
}

void hints_add(struct result *result, const struct view *view, char *const *arguments,
               const char *last_words)
{
    if (result->status != STATUS_FAILED && result->status != STATUS_CRASHED)
        return;
    for (size_t i = 0; i < result->denial_count; i++) {
        const struct denial *denial = &result->denials[i];
        if (strcmp(denial->kind, "syscall") == 0)
            strings_addf(&result->notices,
                         "Refused the system call %s (%" PRIu64 " time%s). No policy permits it.",
                         denial->target, denial->count, plural(denial->count));
    }
    if (view->plan.is_flat && symptom_shows(SYMPTOM_NO_ACCESS, last_words) &&
        strstr(last_words, "/tmp/"))
        strings_add(&result->notices,
                    "With process isolation /tmp is the host's. The sandbox's own is $TMPDIR.");
    if (result->cause == CAUSE_NETWORK_DENIED && view->plan.is_flat)
        strings_add(&result->notices,
                    "With process isolation there is no network, not even a loopback.");
    else if (result->cause == CAUSE_NETWORK_DENIED && !result_has_denial(result, "network"))
        strings_add(&result->notices, "The sandbox has no network beyond its own loopback. To "
                                      "permit a host: --allow HOST[:PORT]");
    if (symptom_shows(SYMPTOM_NO_SERVER, last_words) && result->network.failures.count == 0 &&
        !result->network.gateway_lost &&
        (strstr(last_words, "localhost") || strstr(last_words, "127.0.0.1")))
        strings_add(&result->notices, "The sandbox's localhost is its own. To reach a port of the "
                                      "host's: --allow localhost:PORT");
    if (symptom_shows(SYMPTOM_FOREIGN_FILE, last_words) && plan_has(&view->plan, MOUNT_LAYER))
        strings_add(&result->notices, "A file of another owner or group could not be changed. To "
                                      "permit it: --copy always");
    hint_at_path(result, view, arguments, last_words);
}
