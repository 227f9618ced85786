#include "named/keep.h"

#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "base/apart.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/random.h"
#include "base/tree.h"
#include "named/reach.h"
#include "named/settled.h"
#include "workspace/layers.h"

#define LAYOUT_FILE "layout.json"
#define SHOWN_FILE "shown"
#define MERGED "merged"

struct keeping {
    const struct named *named;
    const char *id;               /* of the set to save, */
    const struct strings *within; /* or else where to count */
    int lease;
    struct strings hidden;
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
    auto_strings struct strings hidden = {0};
    if (!layer->root || !manifest_decode_paths(json_object_get(described, "hidden"), &hidden) ||
        !manifest_decode_paths(json_object_get(described, "covered"), &layer->covered))
        return -EBADMSG;
    /* If the folder itself has gone since, what the sandbox wrote is still worth keeping. */
    layer->lower = open_exact(layer->root, LIST_FOLDER);
    struct stat info;
    for (size_t i = 0; i < hidden.count; i++) /* Some were hidden in case they came to be. */
        if (fstatat(layer->lower, hidden.items[i], &info, AT_SYMLINK_NOFOLLOW) == 0 &&
            strings_add(&layer->hidden, hidden.items[i]) < 0)
            return -ENOMEM;
    if (layer_add_hidden(layer, &self->hidden) < 0)
        return -ENOMEM;
    if (layer->upper == -ENOENT) /* It has not started since its files became a base. */
        layer->upper = -1;
    else if (layer->upper < 0)
        return layer->upper;
    int status = layer->inventory ? inventory_load(inventory, files, part) : 0;
    return status < 0 || !layer->inventory ? status
                                           : settled_amend(self->named, layer->root, inventory);
}

static int open_layers(struct keeping *self, struct error *error)
{
    const struct named *named = self->named;
    bool is_stacked = false;
    int status;
    json_auto_t *layout = versioned_read(named->folder, LAYOUT_FILE, &status);
    const json_t *layers = json_object_get(layout, "layers");
    auto_close int files = open_merged(self, &is_stacked, error);
    if (files < 0 || named_list_hidden(named, &named->policy, &self->hidden, error) < 0)
        return -error->code;
    for (size_t i = 0; status == 0 && i < json_array_size(layers) && i < LAYERS_MAX; i++)
        status = open_layer(self, json_array_get(layers, i), files, is_stacked);
    return status < 0 ? fail(error, -status, "cannot open the changes of %s", named->name) : 0;
}

/* The overlay copied the file up after the host last changed it, so the sandbox built on that. */
static bool builds_on_host(const struct change *change)
{
    const struct layer *layer = change->layer;
    if (layer->is_stacked || layer->inventory || !S_ISREG(change->new_mode) ||
        !S_ISREG(change->old_mode) || change->base.changed_ns <= layer->started_ns)
        return false;
    auto_close int file = open_forcibly(layer->upper, change->path);
    struct statx info;
    return file >= 0 && layer_was_copied_up(file) &&
           statx(file, "", AT_EMPTY_PATH, STATX_BTIME, &info) == 0 &&
           (info.stx_mask & STATX_BTIME) &&
           nanoseconds((struct timespec){info.stx_btime.tv_sec, info.stx_btime.tv_nsec}) >
               change->base.changed_ns;
}

static bool is_counted(const struct keeping *self, const struct change *change)
{
    char path[PATH_MAX];
    bool is_within = !self->within || path_join(path, change->layer->root, change->path) < 0;
    for (size_t i = 0; !is_within && i < self->within->count; i++)
        is_within = path_within(path, self->within->items[i]);
    return is_within && !change->implied;
}

/* In a child, which frees nothing. */
static int collect_and_save(void *context, struct error *error)
{
    struct keeping *self = context;
    const struct named *named = self->named;
    struct changes changes = {0};
    int64_t used_ns = named_used_ns(named);
    int status = open_layers(self, error);
    for (size_t i = 0; status == 0 && i < self->layer_count; i++)
        status = changes_collect(&changes, &self->layers[i], error);
    if (status < 0 || settled_filter(named, &changes, error) < 0)
        return -error->code;
    int count = 0;
    for (size_t i = 0; i < changes.count; i++) {
        count += is_counted(self, &changes.items[i]);
        changes.items[i].agreed |= builds_on_host(&changes.items[i]);
    }
    struct change_set set = {self->id,
                             named->project,
                             named->foundation.started_ns,
                             self->layers,
                             self->layer_count,
                             &named->steering,
                             &changes,
                             used_ns};
    if (self->id && ((count > 0 && store_stage(named->state, self->lease, &set, error) < 0) ||
                     keep_drop(named, self->id, error) < 0 ||
                     (count > 0 && store_commit(named->state, self->lease, &set, error) < 0)))
        return -error->code;
    return count;
}

static int work_in_scratch(struct keeping *self, int (*job)(void *, struct error *),
                           struct error *error)
{
    const struct named *named = self->named;
    if (named->policy.workdir != WORKDIR_REVIEW || !keep_has_layout(named))
        return 0;
    char lease_id[ID_LENGTH + 1];
    char path[PATH_MAX];
    if (random_word(lease_id, ID_LENGTH) < 0)
        return fail(error, errno, "cannot get random bytes");
    auto_close int lease = self->lease = state_take_scratch(named->state, lease_id, path, error);
    if (lease < 0)
        return lease;
    int status = run_unlocked(job, self, error);
    state_remove_scratch(named->state, lease_id);
    return status;
}

/* A pause disturbs some programs, so it is only for when files were moving under the first look. */
static int collect(struct keeping *self, struct error *error)
{
    int status = work_in_scratch(self, collect_and_save, error);
    if (status >= 0 || !named_is_running(self->named))
        return status;
    auto_close int pause = -1;
    status = reach_ask(self->named, CALL_PAUSE, -1, &pause, error);
    return status < 0 ? status : work_in_scratch(self, collect_and_save, error);
}

int keep_changes(const struct named *named, const char *id, struct error *error)
{
    return collect(&(struct keeping){.named = named, .id = id}, error);
}

int keep_count_within(const struct named *named, const struct strings *paths, struct error *error)
{
    return collect(&(struct keeping){.named = named, .within = paths}, error);
}

static int drop_applied(void *context, struct error *error)
{
    struct keeping *self = context;
    int status = open_layers(self, error);
    for (size_t i = 0; status == 0 && i < self->layer_count; i++)
        if (!self->layers[i].inventory)
            status = settled_prune(self->named, &self->layers[i], error);
    return status;
}

int keep_follow_host(const struct named *named, struct error *error)
{
    /* Beneath a copy of the sandbox's own there may be an older one in a base. */
    if (named->foundation.changed_folder || !settled_has_any(named))
        return 0;
    return work_in_scratch(&(struct keeping){.named = named}, drop_applied, error);
}

void keep_note_shown(const struct named *named, int64_t used_ns)
{
    auto_buffer struct buffer text = {0};
    buffer_printf(&text, "%" PRId64 "\n", used_ns);
    replace_file(named->folder, SHOWN_FILE, &text);
}

enum shown_state keep_shown_state(const struct named *named)
{
    char text[32];
    if (read_setting(named->folder, SHOWN_FILE, text, sizeof text) < 0)
        return SHOWN_NEVER;
    return strtoll(text, NULL, 10) == named_used_ns(named) ? SHOWN_LATELY : SHOWN_EARLIER;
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

int keep_drop(const struct named *named, const char *id, struct error *error)
{
    auto_catalog struct catalog catalog = {0};
    const struct catalog_entry *entry = find_set(named, id, &catalog);
    auto_close int lock = entry ? catalog_open(named->state, entry, LOCK_EX, error) : -1;
    return !entry ? 0 : lock < 0 ? lock : catalog_remove(named->state, entry, error);
}
