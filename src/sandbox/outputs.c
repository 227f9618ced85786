#include "sandbox/outputs.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "review/apply.h"
#include "workspace/store.h"

static int make_destination(const struct sandbox *sandbox, char *path, struct error *error)
{
    auto_resolved struct resolved way = {0};
    int status = resolve(path, &way);
    if ((status == 0 || status == -ENOENT) &&
        view_check_way(sandbox->request.policy, &sandbox->caller, path, &way, error) < 0)
        return error_prefix(error, "--output");
    /* Even within the project, a link must not choose which files the outputs land among. */
    if (view_shares_project(&sandbox->view) && resolved_passes(&way, sandbox->caller.folder))
        return refuse(
            error, "--output: a link is on the way to %s. Name the folder by its real path", path);
    auto_close int folder = make_path(path, 0777);
    if (folder < 0 || faccessat(folder, ".", W_OK | X_OK, 0) < 0)
        return refuse(error, "--output: cannot write in %s: %s", path,
                      strerror(folder < 0 ? -folder : errno));
    return 0;
}

int outputs_prepare(struct sandbox *sandbox, struct error *error)
{
    char path[PATH_MAX];
    if (!sandbox->request.output_folder)
        return 0;
    if (plan_find(&sandbox->view.plan, OUTPUT_FOLDER)->kind != MOUNT_PRIVATE)
        return refuse(error,
                      "--output has nothing to collect, since a host folder is at " OUTPUT_FOLDER);
    if (path_clean(path, sandbox->caller.folder, sandbox->request.output_folder) < 0)
        return refuse(error, "--output: the path is too long");
    if (make_destination(sandbox, path, error) < 0)
        return -error->code;
    if (!realpath(path, sandbox->output_folder))
        return fail(error, errno, "cannot find %s", path);
    if (path_within(sandbox->output_folder, sandbox->state.path))
        return refuse(error, "--output: %s is in holdfast's state folder", path);
    return 0;
}

static int describe_layer(const struct sandbox *sandbox, struct layer *layer)
{
    const struct view *view = &sandbox->view;
    for (size_t i = 0; i < view->hidden.count; i++) {
        const char *rest = path_below(view->hidden.items[i], layer->root);
        if (rest && rest[0] && strings_add(&layer->hidden, rest) < 0)
            return -ENOMEM;
    }
    strings_sort(&layer->hidden);
    return layer_note_covered(layer, &view->plan, OUTPUT_FOLDER);
}

/* Returns 1 if there was anything to keep. */
static int keep(struct sandbox *sandbox, struct layer *layer, const char *id, struct error *error)
{
    struct changes changes = {0};
    int status = describe_layer(sandbox, layer) < 0 ? out_of_memory(error)
                                                    : changes_collect(&changes, layer, error);
    size_t passed_over = changes.not_plain + changes.too_deep;
    if (passed_over > 0)
        strings_addf(&sandbox->result->notices,
                     "%zu entr%s in " OUTPUT_FOLDER " %s not collected: only plain files and "
                     "folders are, to a depth of %d.",
                     passed_over, passed_over == 1 ? "y" : "ies", passed_over == 1 ? "was" : "were",
                     TREE_DEPTH_MAX);
    struct change_set set = {
        id, layer->root, sandbox->started_ns, layer, 1, sandbox->request.steering, &changes};
    bool has_files = status == 0 && changes.count > 0;
    if (has_files)
        status = storage_keep(&sandbox->storage, &set, error);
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

static void tell_of_leftovers(struct sandbox *sandbox, const struct review *review)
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
        strings_addf(&sandbox->result->notices,
                     "%zu output%s, such as %s, would replace what is in %s. Take them with "
                     "`holdfast apply %s --force`, or run with --overwrite.",
                     taken.count, plural(taken.count), taken.first, sandbox->output_folder, id);
    if (held.count > 0)
        strings_addf(&sandbox->result->notices,
                     "Held back %zu output%s, such as %s. Read them with `holdfast diff %s`, and "
                     "take them by name with `holdfast apply %s -- PATH`.",
                     held.count, plural(held.count), held.first, id, id);
}

static int deliver(struct sandbox *sandbox, const char *id, struct error *error)
{
    struct catalog_entry entry = catalog_entry_for(sandbox->output_folder, id);
    struct review review;
    int status = review_open(&review, &sandbox->caller, &sandbox->state, &entry, true, error);
    if (status == 0)
        status = review_select(&review, &(struct strings){0}, error);
    if (status == 0)
        status = review_examine(&review, error);
    if (status == 0)
        status = review_apply(&review, sandbox->request.overwrite, error);
    if (status == 0 && list_outputs(sandbox->result, &review) < 0)
        status = out_of_memory(error);
    if (status == 0)
        tell_of_leftovers(sandbox, &review);
    review_close(&review);
    return status < 0 ? error_prefix(error, "they wait for `holdfast apply %s`", id) : 0;
}

int outputs_collect(struct sandbox *sandbox, struct error *error)
{
    char id[sizeof sandbox->result->id + 4];
    snprintf(id, sizeof id, "%s-out", sandbox->result->id);
    const struct mount *mount = plan_find(&sandbox->view.plan, OUTPUT_FOLDER);
    auto_close int folder = open_forcibly(sandbox->jail.scratch, mount->text);
    if (folder < 0)
        return fail(error, -folder, "cannot open " OUTPUT_FOLDER);
    struct layer layer = {
        .root = sandbox->output_folder, .lower = -1, .upper = folder, .files_only = true};
    int status = keep(sandbox, &layer, id, error);
    strings_free(&layer.hidden);
    strings_free(&layer.covered);
    return status <= 0 ? status : deliver(sandbox, id, error);
}
