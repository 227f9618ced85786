#include "workspace/store.h"

#include <jansson.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/tree.h"
#include "workspace/catalog.h"
#include "workspace/manifest.h"

#define STAGING "changes"

/* Each name of a file lists its extents, and a command must not multiply the two without end. */
enum {
    REPEATED_EXTENTS_MAX = 1 << 18
};

struct writer {
    FILE *manifest;
    int data;
    off_t data_bytes;
    size_t repeated_extents;
    void *linked; /* a tree of struct stored_file: hard links share their content */
};

struct stored_file {
    ino_t inode;
    json_t *extents;
};

/* Takes the record. */
static int write_line(struct writer *writer, json_t *record)
{
    if (!record)
        return -ENOMEM;
    bool written = json_dumpf(record, writer->manifest, JSON_COMPACT) == 0 &&
                   fputc('\n', writer->manifest) != EOF;
    int status = written ? 0 : negative_errno();
    json_decref(record);
    return status;
}

static json_t *describe_set(const struct change_set *set)
{
    json_t *roots = json_array();
    for (size_t i = 0; i < set->layer_count; i++)
        roots = json_appended(roots, json_pack("{s:o,s:o}", "path",
                                               manifest_encode_path(set->layers[i].root), "hidden",
                                               manifest_encode_paths(&set->layers[i].hidden)));
    json_int_t listed = 0;
    for (size_t i = 0; i < set->changes->count; i++)
        listed += !set->changes->items[i].implied;
    return json_pack("{s:i,s:s,s:o,s:I,s:I,s:o,s:o,s:I,s:I}", "version", MANIFEST_VERSION, "id",
                     set->id, "project", manifest_encode_path(set->project), "started_ns",
                     (json_int_t)set->started_ns, "ended_ns",
                     (json_int_t)(set->ended_ns ? set->ended_ns : wall_clock_ns()), "roots", roots,
                     "guarded", manifest_encode_paths(set->guarded), "lines",
                     (json_int_t)set->changes->count, "changes", listed);
}

static int store_extents(struct writer *writer, int file, off_t size, json_t *extents)
{
    int more;
    for (off_t start = 0, length = 0; (more = next_extent(file, size, &start, &length)) > 0;
         start += length) {
        int status = copy_range(file, start, length, writer->data);
        if (status < 0)
            return status;
        json_t *extent = json_pack("[I,I,I]", (json_int_t)start, (json_int_t)length,
                                   (json_int_t)writer->data_bytes);
        if (json_array_append_new(extents, extent) < 0)
            return -ENOMEM;
        writer->data_bytes += length;
    }
    return more;
}

static int by_inode(const void *left, const void *right)
{
    ino_t a = ((const struct stored_file *)left)->inode;
    ino_t b = ((const struct stored_file *)right)->inode;
    return (a > b) - (a < b);
}

static void stored_file_free(void *item)
{
    json_decref(((struct stored_file *)item)->extents);
    free(item);
}

static int remember_link(struct writer *writer, ino_t inode, json_t *extents)
{
    struct stored_file *file = malloc(sizeof *file);
    if (!file)
        return -ENOMEM;
    *file = (struct stored_file){inode, json_incref(extents)};
    if (tsearch(file, &writer->linked, by_inode))
        return 0;
    stored_file_free(file);
    return -ENOMEM;
}

static int add_file(struct writer *writer, const struct change *change, json_t *record)
{
    auto_close int file = open_forcibly(change->layer->upper, change->path);
    struct stat info;
    if (file < 0)
        return file;
    if (fstat(file, &info) < 0)
        return negative_errno();
    if (!S_ISREG(info.st_mode)) /* A sandbox that still runs has replaced it. */
        return -ESTALE;
    struct stored_file **known =
        tfind(&(struct stored_file){.inode = info.st_ino}, &writer->linked, by_inode);
    size_t repeats = known ? json_array_size((*known)->extents) : 0;
    if (repeats > 1 && (writer->repeated_extents += repeats) > REPEATED_EXTENTS_MAX)
        return -EMLINK;
    json_t *extents = known ? json_incref((*known)->extents) : json_array();
    if (json_object_set_new(record, "extents", extents) < 0 ||
        json_object_set_new(record, "size", json_integer(info.st_size)) < 0 ||
        json_object_set_new(
            record, "modified",
            json_pack("[I,i]", (json_int_t)info.st_mtim.tv_sec, (int)info.st_mtim.tv_nsec)) < 0)
        return -ENOMEM;
    if (info.st_nlink > 1 &&
        json_object_set_new(record, "inode", json_integer((json_int_t)info.st_ino)) < 0)
        return -ENOMEM;
    int status = known ? 0 : store_extents(writer, file, info.st_size, extents);
    if (status == 0 && !known && info.st_nlink > 1)
        status = remember_link(writer, info.st_ino, extents);
    return status;
}

static int add_link(const struct change *change, json_t *record)
{
    char target[PATH_MAX];
    auto_close int link = open_beneath(change->layer->upper, change->path, O_PATH | O_NOFOLLOW);
    int status = link < 0 ? link : read_link(link, "", target);
    if (status == 0 && json_object_set_new(record, "target", manifest_encode_path(target)) < 0)
        return -ENOMEM;
    return status;
}

static int write_change(struct writer *writer, const struct change_set *set,
                        const struct change *change)
{
    const struct stamp *base = &change->base;
    json_t *record = json_pack(
        "{s:i,s:o,s:i,s:i,s:b,s:b,s:[i,b,I,I,I]}", "root", (int)(change->layer - set->layers),
        "path", manifest_encode_path(change->path), "old_mode", (int)change->old_mode, "new_mode",
        (int)change->new_mode, "implied", change->implied, "raced", change->raced, "base",
        (int)base->mode, base->has_other_names, (json_int_t)base->size,
        (json_int_t)base->modified_ns, (json_int_t)base->changed_ns);
    if (change->agreed)
        record = json_with(record, "agreed", json_true());
    int status = 0;
    if (record && S_ISREG(change->new_mode))
        status = add_file(writer, change, record);
    else if (record && S_ISLNK(change->new_mode))
        status = add_link(change, record);
    if (status == 0)
        return write_line(writer, record);
    json_decref(record);
    return status;
}

static int write_set(int folder, const struct change_set *set)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    auto_close int data = openat(folder, DATA_FILE, flags, 0600);
    auto_close int manifest = openat(folder, MANIFEST_FILE, flags, 0600);
    struct writer writer = {.data = data};
    if (data < 0 || manifest < 0 || !(writer.manifest = fdopen(manifest, "w")))
        return negative_errno();
    move_fd(&manifest);
    int status = write_line(&writer, describe_set(set));
    for (size_t i = 0; status == 0 && i < set->changes->count; i++)
        status = write_change(&writer, set, &set->changes->items[i]);
    if (fclose(writer.manifest) != 0 && status == 0)
        status = negative_errno();
    tdestroy(writer.linked, stored_file_free);
    return status;
}

int store_stage(const struct state *state, int scratch, const struct change_set *set,
                struct error *error)
{
    auto_close int folder = make_folders(scratch, STAGING, 0700);
    int status = folder < 0 ? folder : write_set(folder, set);
    return status < 0 ? fail(error, -status, "cannot write to %s", state->named) : 0;
}

int store_commit(const struct state *state, int scratch, const struct change_set *set,
                 struct error *error)
{
    int status = catalog_add(state, scratch, STAGING, set->project, set->id);
    return status < 0 ? fail(error, -status, "cannot write to %s", state->named) : 0;
}

int store_save(const struct state *state, int scratch, const struct change_set *set,
               struct error *error)
{
    int status = store_stage(state, scratch, set, error);
    return status < 0 ? status : store_commit(state, scratch, set, error);
}
