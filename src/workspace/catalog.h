/* The kept sets in the state folder: which there are, how much room they take, and their removal.
 */
#pragma once

#include <stdint.h>

#include "workspace/state.h"

struct catalog_entry {
    char shelf[32]; /* its folder is changes/SHELF/ID, where SHELF is a hash of the project */
    char id[32];
    char *project; /* NULL if its manifest cannot be read */
    int64_t ended_ns;
    size_t change_count;
    uint64_t bytes;
};

struct catalog {
    struct catalog_entry *items; /* the oldest first */
    size_t count;
};

#define auto_catalog __attribute__((cleanup(catalog_free)))

/* Just the place of a set. */
struct catalog_entry catalog_entry_for(const char *project, const char *id);

/* Lists the sets of one project, or with NULL all of them. */
int catalog_read(struct catalog *catalog, const struct state *state, const char *project,
                 struct error *error);

/* How many sets a project has, without reading them. */
size_t catalog_count(const struct state *state, const char *project);

/* Moves the finished set FOLDER/NAME into the store. Returns 0 or a negative errno. */
int catalog_add(const struct state *state, int folder, const char *name, const char *project,
                const char *id);

/* Opens a set's folder and locks it with flock's `operation`. */
int catalog_open(const struct state *state, const struct catalog_entry *entry, int operation,
                 struct error *error);

/* The caller holds the set's lock. */
int catalog_remove(const struct state *state, const struct catalog_entry *entry,
                   struct error *error);

/* The store's cap. */
int catalog_limit(uint64_t *bytes, struct error *error);

/* Refuses, with the way to clear it, if the store has reached its cap. */
int catalog_check_room(const struct state *state, struct error *error);

void catalog_free(struct catalog *catalog);
