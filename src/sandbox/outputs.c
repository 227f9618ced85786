#include "sandbox/outputs.h"

#include <string.h>

#include "base/path.h"
#include "base/tree.h"
#include "sandbox/delivery.h"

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
    if (layer_add_hidden(layer, &view->hidden) < 0)
        return -ENOMEM;
    return layer_note_covered(layer, &view->plan, OUTPUT_FOLDER);
}

int outputs_collect(struct sandbox *sandbox, struct error *error)
{
    char id[sizeof sandbox->result->id + 4];
    snprintf(id, sizeof id, "%s-out", sandbox->result->id);
    const struct mount *mount = plan_find(&sandbox->view.plan, OUTPUT_FOLDER);
    auto_close int folder = open_forcibly(sandbox->jail.scratch, mount->text);
    if (folder < 0)
        return fail(error, -folder, "cannot open " OUTPUT_FOLDER);
    struct delivery delivery = {
        .caller = &sandbox->caller,
        .state = &sandbox->state,
        .lease = storage_lease(&sandbox->storage, error),
        .id = id,
        .started_ns = sandbox->started_ns,
        .layer = {.root = sandbox->output_folder, .upper = folder},
        .source = OUTPUT_FOLDER,
        .guarded = sandbox->request.steering,
        .overwrite = sandbox->request.overwrite,
    };
    int status = delivery.lease < 0 ? delivery.lease
                 : describe_layer(sandbox, &delivery.layer) < 0
                     ? out_of_memory(error)
                     : delivery_make(&delivery, sandbox->result, error);
    strings_free(&delivery.layer.hidden);
    strings_free(&delivery.layer.covered);
    return status < 0 ? status : 0;
}
