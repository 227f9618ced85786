/* Storage that outlasts its supervisor: files/ID, over the bases that it shares with others. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/apart.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tree.h"
#include "sandbox/storage.h"
#include "workspace/disk_usage.h"
#include "workspace/layers.h"

#define DRAFT "whole"

struct tiers {
    struct storage *storage;
    const struct view *view;
    const struct lasting *lasting;
    int own;
    int bases[BASES_MAX]; /* the newest first */
    size_t base_count;    /* 0 if `own` is whole */
};

static void tiers_close(struct tiers *tiers)
{
    close_fd(&tiers->own);
    while (tiers->base_count > 0)
        close_fd(&tiers->bases[--tiers->base_count]);
}

static int tiers_open(struct tiers *tiers, struct error *error)
{
    const struct state *state = tiers->storage->state;
    const struct strings *bases = tiers->lasting->bases;
    int fd = tiers->own = state_open_files(state, tiers->lasting->files);
    bool is_whole = faccessat(tiers->own, WHOLE_FILE, F_OK, 0) == 0;
    for (size_t i = 0; fd >= 0 && !is_whole && i < bases->count && i < BASES_MAX; i++)
        fd = tiers->bases[tiers->base_count++] = state_open_files(state, bases->items[i]);
    return fd < 0 ? fail(error, -fd, "cannot open the sandbox's files in %s", state->named) : 0;
}

static bool must_become_whole(const struct tiers *tiers)
{
    const struct storage *storage = tiers->storage;
    bool can_overlay = !tiers->view->plan.is_flat && storage_takes_overlay(tiers->own);
    for (size_t i = 0; i < storage->layer_count; i++) {
        const struct mount *mount = storage->mounts[i];
        if (!inventory_is_saved(tiers->own, mount->text) &&
            (!can_overlay || storage_needs_copy(tiers->view, mount)))
            return true;
    }
    return tiers->base_count > 0 &&
           (!can_overlay || !view_may_overlay(tiers->view, storage->state->path));
}

static int copy_projects(const struct tiers *tiers, int draft, struct error *error)
{
    struct storage *storage = tiers->storage;
    for (size_t i = 0; i < storage->layer_count; i++) {
        const char *part = storage->mounts[i]->text;
        if (inventory_is_saved(tiers->own, part))
            continue;
        if (storage_copy_layer(storage, tiers->view, i, DRAFT, error) < 0)
            return -error->code;
        int status = inventory_save(&storage->inventories[i], draft, part);
        if (status < 0)
            return fail(error, -status, "cannot write to %s", storage->state->named);
    }
    return 0;
}

static int note_size(int draft)
{
    auto_buffer struct buffer text = {0};
    uint64_t bytes = disk_usage(draft);
    buffer_printf(&text, "%" PRIu64 "\n", bytes == UINT64_MAX ? 0 : bytes);
    return replace_file(draft, WHOLE_FILE, &text);
}

/* Builds one tree of the project, the bases and the sandbox's own files, and swaps it in. */
static int become_whole(void *context, struct error *error)
{
    const struct tiers *tiers = context;
    struct storage *storage = tiers->storage;
    const struct merging how = {.prefix = "", .flatten = true};
    auto_close int draft = storage_make_folder(storage, tiers->view, DRAFT, NULL, error);
    if (draft < 0 || copy_projects(tiers, draft, error) < 0)
        return -error->code;
    for (size_t i = tiers->base_count; i-- > 0;)
        if (layer_merge(tiers->bases[i], draft, &how, error) < 0)
            return -error->code;
    char place[PATH_MAX];
    int status = note_size(draft);
    if (status == 0 && layer_merge(tiers->own, draft, &how, error) < 0)
        return -error->code;
    if (status == 0)
        status = state_files_path(storage->state, tiers->lasting->files, place);
    if (status == 0)
        status = or_errno(renameat2(storage->lease, DRAFT, AT_FDCWD, place, RENAME_EXCHANGE));
    return status < 0 ? fail(error, -status, "cannot write to %s", storage->state->named)
                      : tree_remove(storage->lease, DRAFT) < 0;
}

/* An overlay that was not synced refuses its old work folder. */
static void remove_fleeting(int own)
{
    struct listing listing = {.fd = own};
    for (const struct dirent64 *entry; (entry = listing_next(&listing));)
        if (layer_is_fleeting(entry->d_name))
            tree_remove(own, entry->d_name);
}

/* A policy can come to hide what was copied earlier. */
static int remove_hidden(int own, const char *part, const struct strings *hidden)
{
    struct inventory inventory = {0};
    auto_strings struct strings gone = {0};
    auto_close int top = open_forcibly(own, part);
    int status = hidden->count > 0 ? inventory_load(&inventory, own, part) : 0;
    for (size_t i = 0; status == 0 && i < inventory.count * hidden->count; i++) {
        const char *path = inventory.items[i / hidden->count].path;
        if (!path_within(path, hidden->items[i % hidden->count]))
            continue;
        char folder[PATH_MAX];
        path_join(folder, "", path);
        path_drop_last(folder);
        auto_close int parent = open_beneath(top, folder, O_PATH | O_DIRECTORY);
        status = parent >= 0         ? tree_remove(parent, path_last(path))
                 : parent == -EACCES ? parent
                                     : 0;
        if (status == 0)
            status = strings_add(&gone, path);
    }
    inventory_remove(&inventory, &gone);
    if (status == 0 && gone.count > 0)
        status = inventory_save(&inventory, own, part);
    inventory_free(&inventory);
    return status;
}

static int set_source(const struct state *state, const char *id, struct source *source)
{
    char path[PATH_MAX];
    int status = state_files_path(state, id, path);
    return status < 0 ? status : source_set(source, path);
}

static int fill_in_plan(const struct tiers *tiers, struct plan *plan, struct error *error)
{
    struct storage *storage = tiers->storage;
    struct identity owner = tiers->view->request.caller->host;
    char size[32];
    if (read_setting(tiers->own, WHOLE_FILE, size, sizeof size) > 0)
        storage->own_bytes = strtoull(size, NULL, 10);
    plan->is_lasting = true;
    int status = or_errno(fchown(tiers->own, owner.uid, owner.gid));
    for (size_t i = 0; status == 0 && i < storage->layer_count; i++) {
        if (!inventory_is_saved(tiers->own, storage->mounts[i]->text))
            continue;
        storage->mounts[i]->kind = MOUNT_COPY;
        status = remove_hidden(tiers->own, storage->mounts[i]->text, &storage->layers[i].hidden);
    }
    if (status == 0)
        status = set_source(storage->state, tiers->lasting->files, &plan->scratch);
    for (size_t i = 0; status == 0 && i < tiers->base_count; i++) {
        plan->base_count++;
        status = or_errno(fchown(tiers->bases[i], owner.uid, owner.gid));
        if (status == 0)
            status = set_source(storage->state, tiers->lasting->bases->items[i], &plan->bases[i]);
    }
    return status < 0 ? fail(error, -status, "cannot use the sandbox's files") : 0;
}

int storage_prepare_lasting(struct storage *storage, struct view *view,
                            const struct lasting *lasting, struct error *error)
{
    const char *folder = view->request.caller->folder;
    if (storage->layer_count > 0 && lasting->changed_folder &&
        strcmp(lasting->changed_folder, folder) != 0)
        return refuse(error,
                      "the snapshot holds changes to %s. Use it in that folder, or leave "
                      "them out with --workdir none",
                      lasting->changed_folder);
    __attribute__((cleanup(tiers_close))) struct tiers tiers = {
        .storage = storage, .view = view, .lasting = lasting};
    if (tiers_open(&tiers, error) < 0)
        return -error->code;
    remove_fleeting(tiers.own);
    if (must_become_whole(&tiers)) {
        if (storage_lease(storage, error) < 0 || run_unlocked(become_whole, &tiers, error) < 0)
            return -error->code;
        tiers_close(&tiers);
        if (tiers_open(&tiers, error) < 0)
            return -error->code;
    }
    return fill_in_plan(&tiers, &view->plan, error);
}
