/*
 * File jobs that holdfast does inside a sandbox. A child of init does them, confined like any
 * command, so a path or a link can mean nothing that it does not mean to a command.
 *
 * The arguments are a job and a path. A failure exits with 1, and says why on stderr.
 */
#pragma once

#define ERRAND_READ "holdfast-read"   /* the file, to stdout */
#define ERRAND_WRITE "holdfast-write" /* stdin, to the file; folders on the way are made */
#define ERRAND_LIST "holdfast-list"   /* "TYPE BYTES NAME" and a NUL for each entry */
#define ERRAND_PACK "holdfast-pack"   /* a parcel, to stdout */
#define ERRAND_UNPACK \
    "holdfast-unpack" /* a parcel from stdin: into the folder, or under that name */

int errand_run(char *const *arguments);
