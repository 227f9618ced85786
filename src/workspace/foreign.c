#include "workspace/foreign.h"

#include <string.h>

#include "base/list.h"
#include "base/path.h"
#include "base/tree.h"

enum {
    SURVEY_ENTRIES = 160,
    SURVEY_FILES_PER_FOLDER = 16,
    SURVEY_ENTRIES_PER_FOLDER = 64
};

bool needs_stand_in(const struct ownership *ownership, int folder, const char *name,
                    const struct stat *info)
{
    if (info->st_uid == ownership->owner.uid && info->st_gid == ownership->owner.gid)
        return false;
    if (ownership->is_root || info->st_uid == ownership->owner.uid)
        return true;
    /* Writing the folder is enough to rename a file, which copies it up. */
    return faccessat(folder, S_ISDIR(info->st_mode) ? name : ".", W_OK, 0) == 0 ||
           (S_ISREG(info->st_mode) && faccessat(folder, name, W_OK, 0) == 0);
}

struct survey {
    const struct ownership *ownership;
    struct strings queue;
    int budget;
};

static bool survey_folder(struct survey *survey, int project, const char *path)
{
    auto_close int folder = open_beneath(project, path, LIST_FOLDER);
    struct listing listing = {.fd = folder};
    survey->budget -= 8; /* Opening a folder costs about as much as looking at that many entries. */
    int files = 0;
    for (int seen = 0; folder >= 0 && seen < SURVEY_ENTRIES_PER_FOLDER; seen++) {
        const struct dirent64 *entry = listing_next(&listing);
        if (!entry)
            break;
        struct stat info;
        if ((entry->d_type != DT_DIR && files++ >= SURVEY_FILES_PER_FOLDER) ||
            fstatat(folder, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        survey->budget--;
        if (needs_stand_in(survey->ownership, folder, entry->d_name, &info))
            return true;
        char inner[PATH_MAX];
        /* A repository is shared as a whole or not at all, so its top says enough. */
        if (S_ISDIR(info.st_mode) && strcmp(path, ".git") != 0 &&
            path_join(inner, path, entry->d_name) == 0)
            strings_add(&survey->queue, inner);
    }
    return false;
}

bool survey_finds_foreign(const struct ownership *ownership, int project)
{
    struct survey survey = {.ownership = ownership, .budget = SURVEY_ENTRIES};
    bool found = survey_folder(&survey, project, "");
    for (size_t next = 0; !found && next < survey.queue.count && survey.budget > 0; next++)
        found = survey_folder(&survey, project, survey.queue.items[next]);
    strings_free(&survey.queue);
    return found;
}
