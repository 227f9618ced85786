#include "named/keep.h"

#include <string.h>
#include <sys/file.h>

#include "base/apart.h"
#include "base/io.h"
#include "base/json.h"
#include "base/random.h"
#include "base/tree.h"
#include "named/settled.h"
#include "workspace/layers.h"

#define LAYOUT_FILE "layout.json"
#define MERGED "merged"

struct keeping {
    const struct named *named;
    const char *id;
    int lease;
    struct layer layers[LAYERS_MAX];
    struct inventory inventories[LAYERS_MAX];
    size_t layer_count;
};

int keep_save_layout(const struct named *named, const struct storage *storage, struct error *error)
{
    json_t *layers = json_array();
    for (size_t i = 0; i < storage->layer_count; i++) {
        const struct layer *layer = &storage->layers[i];
        layers = json_appended(layers, json_pack("{s:o,s:s,s:o,s:o}", "root",
                                                 manifest_encode_path(layer->root), "part",
                                                 storage->mounts[i]->text, "hidden",
                                                 manifest_encode_paths(&layer->hidden), "covered",
                                                 manifest_encode_paths(&layer->covered)));
    }
    json_auto_t *layout = json_pack("{s:i,s:o}", "version", NAMED_VERSION, "layers", layers);
    auto_buffer struct buffer text = {0};
    json_append_line(&text, layout);
    int status = replace_file(named->folder, LAYOUT_FILE, &text);
    return status < 0 ? fail(error, -status, "cannot write to %s", named->state->named) : 0;
}

bool keep_has_layout(const struct named *named)
{
    return faccessat(named->folder, LAYOUT_FILE, F_OK, 0) == 0;
}

/* The project parts of the sandbox's files over those of its bases, as one scratch space. */
static int open_merged(const struct keeping *self, bool *is_stacked, struct error *error)
{
    const struct named *named = self->named;
    const struct strings *bases = &named->foundation.bases;
    auto_close int own = state_open_files(named->state, named->files);
    if (own < 0)
        return fail(error, -own, "cannot open the files of %s", named->name);
    *is_stacked = named->foundation.changed_folder && faccessat(own, WHOLE_FILE, F_OK, 0) < 0;
    if (!*is_stacked)
        return move_fd(&own);
    const struct merging how = {.prefix = PROJECT_PART_PREFIX, .by_link = true, .is_lenient = true};
    auto_close int merged = make_folders(self->lease, MERGED, 0700);
    for (size_t i = bases->count + 1; i-- > 0;) {
        auto_close int layer =
            state_open_files(named->state, i ? bases->items[i - 1] : named->files);
        if (layer_merge(layer, merged, &how, error) < 0)
            return -error->code;
    }
    return move_fd(&merged);
}

static int open_layer(struct keeping *self, const json_t *described, int files, bool is_stacked)
{
    struct inventory *inventory = &self->inventories[self->layer_count];
    struct layer *layer = &self->layers[self->layer_count++];
    const char *part = json_text(described, "part");
    *layer = (struct layer){
        .root = manifest_decode_path(json_object_get(described, "root")),
        .upper = open_forcibly(files, part),
        .inventory = inventory_is_saved(files, part) ? inventory : NULL,
        .started_ns = self->named->foundation.started_ns,
        .is_stacked = is_stacked,
    };
    if (!layer->root ||
        !manifest_decode_paths(json_object_get(described, "hidden"), &layer->hidden) ||
        !manifest_decode_paths(json_object_get(described, "covered"), &layer->covered))
        return -EBADMSG;
    /* If the folder itself has gone since, what the sandbox wrote is still worth keeping. */
    layer->lower = open_exact(layer->root, LIST_FOLDER);
    if (layer->upper == -ENOENT) /* It has not started since its files became a base. */
        layer->upper = -1;
    else if (layer->upper < 0)
        return layer->upper;
    return layer->inventory ? inventory_load(inventory, files, part) : 0;
}

/* In a child, which frees nothing. */
static int collect_and_save(void *context, struct error *error)
{
    struct keeping *self = context;
    const struct named *named = self->named;
    bool is_stacked = false;
    int status;
    const json_t *layers =
        json_object_get(versioned_read(named->folder, LAYOUT_FILE, &status), "layers");
    auto_close int files = open_merged(self, &is_stacked, error);
    if (files < 0)
        return files;
    for (size_t i = 0; status == 0 && i < json_array_size(layers) && i < LAYERS_MAX; i++)
        status = open_layer(self, json_array_get(layers, i), files, is_stacked);
    if (status < 0)
        return fail(error, -status, "cannot open the changes of %s", named->name);
    struct changes changes = {0};
    int64_t used_ns = named_used_ns(named);
    for (size_t i = 0; status == 0 && i < self->layer_count; i++)
        status = changes_collect(&changes, &self->layers[i], error);
    if (status < 0 || settled_filter(named, &changes, error) < 0 ||
        keep_drop(named, self->id, error) < 0)
        return -error->code;
    int count = 0;
    for (size_t i = 0; i < changes.count; i++)
        count += !changes.items[i].implied;
    struct change_set set = {self->id,
                             named->project,
                             named->foundation.started_ns,
                             self->layers,
                             self->layer_count,
                             &named->steering,
                             &changes,
                             used_ns};
    return count > 0 && store_save(named->state, self->lease, &set, error) < 0 ? -error->code
                                                                               : count;
}

int keep_changes(const struct named *named, const char *id, struct error *error)
{
    if (named->policy.workdir != WORKDIR_REVIEW || !keep_has_layout(named))
        return 0;
    char lease_id[ID_LENGTH + 1];
    char path[PATH_MAX];
    if (random_word(lease_id, ID_LENGTH) < 0)
        return fail(error, errno, "cannot get random bytes");
    auto_close int lease = state_take_scratch(named->state, lease_id, path, error);
    if (lease < 0)
        return lease;
    int status = run_unlocked(collect_and_save,
                              &(struct keeping){.named = named, .id = id, .lease = lease}, error);
    state_remove_scratch(named->state, lease_id);
    return status;
}

static const struct catalog_entry *find_set(const struct named *named, const char *id,
                                            struct catalog *catalog)
{
    catalog_read(catalog, named->state, named->project, &(struct error){0});
    for (size_t i = 0; i < catalog->count; i++)
        if (strcmp(catalog->items[i].id, id) == 0)
            return &catalog->items[i];
    return NULL;
}

enum kept_state keep_state(const struct named *named)
{
    auto_catalog struct catalog catalog = {0};
    const struct catalog_entry *entry = find_set(named, named->id, &catalog);
    return !entry                                    ? KEPT_NONE
           : entry->ended_ns == named_used_ns(named) ? KEPT_CURRENT
                                                     : KEPT_OUTDATED;
}

int keep_drop(const struct named *named, const char *id, struct error *error)
{
    auto_catalog struct catalog catalog = {0};
    const struct catalog_entry *entry = find_set(named, id, &catalog);
    auto_close int lock = entry ? catalog_open(named->state, entry, LOCK_EX, error) : -1;
    return !entry ? 0 : lock < 0 ? lock : catalog_remove(named->state, entry, error);
}
