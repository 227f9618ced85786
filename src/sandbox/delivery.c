#include "sandbox/delivery.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "review/apply.h"
#include "workspace/store.h"

/* Returns 1 if there was anything to keep. */
static int keep(const struct delivery *self, struct result *result, struct error *error)
{
    struct changes changes = {0};
    int status = changes_collect(&changes, &self->layer, error);
    size_t passed_over = changes.not_plain + changes.too_deep;
    if (passed_over > 0)
        strings_addf(&result->notices,
                     "%zu entr%s in %s %s not collected: only plain files and "
                     "folders are, to a depth of %d.",
                     passed_over, passed_over == 1 ? "y" : "ies", self->source,
                     passed_over == 1 ? "was" : "were", TREE_DEPTH_MAX);
    struct change_set set = {self->id, self->layer.root, self->started_ns, &self->layer,
                             1,        self->guarded,    &changes,         0};
    bool has_files = status == 0 && changes.count > 0;
    if (has_files)
        status = store_save(self->state, self->lease, &set, error);
    changes_free(&changes);
    return status < 0 ? status : has_files;
}

static int list_outputs(struct result *result, const struct review *review)
{
    result->outputs = calloc(review->manifest.count + 1, sizeof *result->outputs);
    for (size_t i = 0; result->outputs && i < review->manifest.count; i++) {
        const struct kept_change *change = &review->manifest.changes[i];
        if (!S_ISREG(change->new_mode) || review->assessments[i].standing != STANDING_DONE)
            continue;
        char *path = strdup(change->path);
        if (!path)
            return -ENOMEM;
        result->outputs[result->output_count++] = (struct listed_output){path, change->size};
    }
    return result->outputs ? 0 : -ENOMEM;
}

struct leftovers {
    size_t count;
    const char *first;
};

static int tell_of_leftovers(struct result *result, const struct review *review)
{
    struct leftovers held = {0};
    struct leftovers taken = {0};
    for (size_t i = 0; i < review->manifest.count; i++) {
        const struct assessment *assessment = &review->assessments[i];
        struct leftovers *kind = assessment->selected ? &taken : &held;
        if (assessment->standing != STANDING_DONE && !review->manifest.changes[i].implied &&
            kind->count++ == 0)
            kind->first = review->manifest.changes[i].path;
    }
    const char *id = review->entry->id;
    if (taken.count > 0)
        strings_addf(&result->notices,
                     "%zu output%s, such as %s, would replace what is in %s. Take them with "
                     "`holdfast apply %s --force`, or run with --overwrite.",
                     taken.count, plural(taken.count), taken.first, review->manifest.project, id);
    if (held.count > 0)
        strings_addf(&result->notices,
                     "Held back %zu output%s, such as %s. Read them with `holdfast diff %s`, and "
                     "take them by name with `holdfast apply %s -- PATH`.",
                     held.count, plural(held.count), held.first, id, id);
    return (int)(held.count + taken.count);
}

static int apply(const struct delivery *self, struct result *result, struct error *error)
{
    struct catalog_entry entry = catalog_entry_for(self->layer.root, self->id);
    auto_strings struct strings named = {0};
    if (self->named && strings_add(&named, self->named) < 0)
        return out_of_memory(error);
    struct review review;
    int status = review_open(&review, self->caller, self->state, &entry, true, error);
    if (status == 0)
        status = review_select(&review, &named, error);
    if (status == 0)
        status = review_examine(&review, error);
    if (status == 0)
        status = review_apply(&review, self->overwrite, error);
    if (status == 0)
        status = list_outputs(result, &review) < 0 ? out_of_memory(error)
                                                   : tell_of_leftovers(result, &review);
    review_close(&review);
    return status < 0 ? error_prefix(error, "they wait for `holdfast apply %s`", self->id) : status;
}

int delivery_make(struct delivery *delivery, struct result *result, struct error *error)
{
    delivery->layer.lower = -1;
    delivery->layer.files_only = true;
    int status = keep(delivery, result, error);
    return status <= 0 ? status : apply(delivery, result, error);
}
