#include "workspace/listing_cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/tree.h"

#define CACHE "listings"
#define LAST_WORD "/" /* no name, so it shows that the record is whole */

enum {
    MANY_ENTRIES = 500,
    RECORD_BYTES_MAX = 1 << 20
};

/* A record is the stamp, the names and the last word, each ended by a NUL. */
struct key {
    char name[48];
    char stamp[64];
};

static struct key key_of(const struct stat *info)
{
    struct key key;
    snprintf(key.name, sizeof key.name, "%jx-%jx", (uintmax_t)info->st_dev,
             (uintmax_t)info->st_ino);
    snprintf(key.stamp, sizeof key.stamp, "v1 %" PRId64 " %jd", nanoseconds(info->st_ctim),
             (intmax_t)info->st_size);
    return key;
}

/* Returns 1 if there is a record that still holds. */
static int recall(const struct state *state, const struct key *key, struct strings *names)
{
    auto_close int cache = open_beneath(state->fd, CACHE, O_PATH);
    auto_buffer struct buffer record = {0};
    if (cache < 0 || read_file(cache, key->name, &record, RECORD_BYTES_MAX) < 0 ||
        strcmp(buffer_text(&record), key->stamp) != 0)
        return 0;
    for (size_t at = strlen(key->stamp) + 1; at < record.length;
         at += strlen(record.data + at) + 1) {
        if (strcmp(record.data + at, LAST_WORD) == 0)
            return 1;
        if (strings_add(names, record.data + at) < 0)
            return -ENOMEM;
    }
    strings_free(names);
    return 0;
}

static void remember(const struct state *state, const struct key *key, const struct strings *names)
{
    auto_buffer struct buffer record = {0};
    buffer_append(&record, key->stamp, strlen(key->stamp) + 1);
    for (size_t i = 0; i < names->count; i++)
        buffer_append(&record, names->items[i], strlen(names->items[i]) + 1);
    buffer_append(&record, LAST_WORD, sizeof LAST_WORD);
    auto_close int cache = make_folders(state->fd, CACHE, 0700);
    if (cache < 0 || record.failed)
        return;
    unlinkat(cache, key->name, 0);
    auto_close int fd = openat(cache, key->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        write_all(fd, record.data, record.length);
}

/* A change within the same tick of the file system's clock would leave the time as it is. */
static bool has_settled(const struct stat *info)
{
    int64_t tick_ms = info->st_ctim.tv_nsec == 0 ? 2000 : 50;
    return wall_clock_ns() - nanoseconds(info->st_ctim) > tick_ms * 1000000;
}

int list_env_files(const struct state *state, int folder, struct strings *names)
{
    struct stat info;
    if (fstat(folder, &info) < 0)
        return negative_errno();
    struct key key = key_of(&info);
    bool settled = has_settled(&info);
    int status = recall(state, &key, names);
    if (status != 0)
        return status < 0 ? status : 0;

    size_t count = 0;
    struct listing listing = {.fd = folder};
    for (const struct dirent64 *entry; (entry = listing_next(&listing)); count++)
        if (starts_with(entry->d_name, ".env") && strings_add(names, entry->d_name) < 0)
            return -ENOMEM;
    if (listing.status == 0 && count > MANY_ENTRIES && settled)
        remember(state, &key, names);
    return listing.status;
}
