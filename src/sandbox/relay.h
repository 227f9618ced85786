/* Passes the command's streams to and from the caller's, as they come and byte for byte. */
#pragma once

#include "base/channel.h"
#include "sandbox/capture.h"
#include "sandbox/feed.h"

enum output_mode {
    OUTPUT_PASS,
    OUTPUT_PASS_AND_KEEP, /* the result holds it too, so stdout and stderr are kept apart */
    OUTPUT_KEEP,
};

enum {
    DRAINS_MAX = 3,
    RELAY_WATCHED = 1 + DRAINS_MAX,
    LAST_WORDS_BYTES = 4096
};

/* One stream on its way out. */
struct drain {
    int from; /* owned; -1 after its end */
    int to;   /* -1: it is only kept */
    struct capture *capture;
    bool carries_errors;
    char *bytes;
    size_t start; /* bytes[start, end) wait to be written */
    size_t end;
};

struct relay {
    enum output_mode mode;
    struct start_request request;
    struct terminal terminal;
    struct feed feed;
    struct drain drains[DRAINS_MAX];
    size_t drain_count;
    bool is_finishing;
    int write_error;                   /* the errno that cost output, or 0 */
    char last_words[LAST_WORDS_BYTES]; /* the end of stderr, as a string */
};

/* Chooses the command's streams after the caller's, in `relay->request`. */
void relay_plan(struct relay *relay, enum output_mode mode);

/* Takes the descriptors of MESSAGE_STARTED. Returns 0 or a negative errno. */
int relay_open(struct relay *relay, struct fds *streams, struct capture output[2]);

/* Fills in RELAY_WATCHED entries. Returns the longest that poll may wait, or -1. */
int relay_watch(struct relay *relay, struct pollfd *watched);

void relay_advance(struct relay *relay, const struct pollfd *watched);

/* The sandbox has ended. From now on an empty pipe is at its end, whoever else may hold it. */
void relay_finish(struct relay *relay);

bool relay_has_output(const struct relay *relay);

/* Also gives the terminal back. */
void relay_close(struct relay *relay);
