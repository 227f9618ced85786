/* Grants for the reads and writes that were refused: few, and no wider than that needs. */
#include <string.h>

#include "advice/caution.h"
#include "advice/learn.h"
#include "base/path.h"
#include "policy/paths.h"
#include "view/explain.h"

#define UNREVIEWED "changed on the host at once, with no review"

enum {
    SIBLINGS_MAX = 4 /* With more files than this in one folder, the folder is proposed. */
};

/* Host paths. */
struct wishes {
    struct strings reads;
    struct strings writes;
    struct strings merged; /* those of the reads that stand for several files */
};

static const char *key_for(bool writes)
{
    return writes ? "filesystem.write" : "filesystem.read";
}

static const char *caution_of(const struct lesson *lesson, const char *path, bool writes)
{
    const struct caller *caller = lesson->view->request.caller;
    const char *caution = caution_of_reading(caller, path);
    return caution || !writes ? caution : caution_of_writing(caller, path);
}

static bool has_above(const struct strings *paths, const char *path)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(path, paths->items[i]) && strcmp(path, paths->items[i]) != 0)
            return true;
    return false;
}

/* Programs look at each folder on their way to a file, and a grant of the file makes those. */
static bool is_passed_through(const struct result *result, const struct denial *look)
{
    if (strcmp(look->kind, "read") != 0 || strings_contain(&result->trace.opened, look->target))
        return false;
    for (const struct denial *other = result->denials;
         other < result->denials + result->denial_count; other++)
        if (other != look && path_within(other->target, look->target))
            return true;
    return false;
}

static void add_wish(struct lesson *lesson, struct strings *paths, const char *path)
{
    if (!strings_contain(paths, path))
        lesson->failed |= strings_add(paths, path) < 0;
}

static void consider(struct lesson *lesson, const struct denial *denial, struct wishes *wishes)
{
    bool writes = strcmp(denial->kind, "write") == 0;
    if ((!writes && strcmp(denial->kind, "read") != 0) || denial->target[0] != '/' ||
        is_passed_through(lesson->result, denial))
        return;
    struct explanation why;
    struct grants grants = {0};
    view_explain(lesson->view, writes ? ACCESS_WRITE : ACCESS_READ, denial->target, &why);
    if ((why.barrier == BARRIER_OUTSIDE || why.barrier == BARRIER_READ_ONLY) && why.grant[0])
        grants_add(&grants, why.grant, writes, &(struct origin){0}, &(struct error){0});
    const char *caution =
        grants.count ? caution_of(lesson, grants.items[0].host, writes) : why.reason;
    if (caution || grants.count == 0)
        lesson_leave_off(lesson, key_for(writes), why.grant[0] ? why.grant : why.path, caution);
    else if (grants.items[0].inside)
        lesson_propose(lesson, key_for(writes), why.grant, writes ? UNREVIEWED : NULL);
    else
        add_wish(lesson, writes ? &wishes->writes : &wishes->reads, grants.items[0].host);
    grants_free(&grants);
}

static bool is_file_in(const char *path, const char *folder)
{
    const char *name = path_below(path, folder);
    struct stat info;
    return name && !strchr(name, '/') && stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

/* Those of earlier rounds count, or a program that stops at its first refusal would need many. */
static size_t count_files_in(const struct lesson *lesson, const struct wishes *wishes,
                             const char *folder)
{
    const struct grants *given = &lesson->view->request.policy->read;
    size_t count = 0;
    for (size_t i = 0; i < given->count; i++)
        count += is_file_in(given->items[i].host, folder);
    for (size_t i = 0; i < wishes->reads.count; i++)
        count += is_file_in(wishes->reads.items[i], folder);
    return count;
}

static void merge_siblings(struct lesson *lesson, struct wishes *wishes)
{
    char previous[PATH_MAX] = "";
    for (size_t i = 0, count = wishes->reads.count; i < count; i++) {
        char folder[PATH_MAX];
        path_clean(folder, wishes->reads.items[i], "..");
        if (strcmp(folder, previous) != 0 &&
            count_files_in(lesson, wishes, folder) > SIBLINGS_MAX &&
            !caution_of(lesson, folder, false)) {
            add_wish(lesson, &wishes->reads, folder);
            add_wish(lesson, &wishes->merged, folder);
        }
        path_join(previous, "", folder);
    }
}

/* Takes out the reads of earlier rounds that a new grant stands for. */
static void retire_reads(struct lesson *lesson, const char *path, bool writes)
{
    json_t *section = json_object_get(lesson->policy, "filesystem");
    json_t *reads = json_object_get(section, "read");
    for (size_t i = json_array_size(reads); i-- > 0;) {
        const char *entry = json_string_value(json_array_get(reads, i));
        if (entry && (writes ? strcmp(entry, path) == 0 : is_file_in(entry, path)))
            json_array_remove(reads, i);
    }
    if (json_array_size(reads) == 0)
        json_object_del(section, "read");
}

static void propose_each(struct lesson *lesson, struct wishes *wishes, bool writes)
{
    struct strings *paths = writes ? &wishes->writes : &wishes->reads;
    strings_sort(paths);
    for (size_t i = 0; i < paths->count; i++) {
        char *path = paths->items[i];
        auto_buffer struct buffer entry = {0};
        if (has_above(paths, path) || has_above(&wishes->writes, path) ||
            (!writes && strings_contain(&wishes->writes, path)) ||
            grant_spell(&entry, &(struct grant){.host = path}, &(struct error){0}) < 0)
            continue;
        retire_reads(lesson, path, writes);
        lesson_propose(lesson, key_for(writes), buffer_text(&entry),
                       writes                                   ? UNREVIEWED
                       : strings_contain(&wishes->merged, path) ? "for several files in it"
                                                                : NULL);
    }
}

void learn_paths(struct lesson *lesson)
{
    struct wishes wishes = {0};
    for (size_t i = 0; i < lesson->result->denial_count; i++)
        consider(lesson, &lesson->result->denials[i], &wishes);
    strings_sort(&wishes.reads);
    merge_siblings(lesson, &wishes);
    propose_each(lesson, &wishes, false);
    propose_each(lesson, &wishes, true);
    strings_free(&wishes.reads);
    strings_free(&wishes.writes);
    strings_free(&wishes.merged);
}
