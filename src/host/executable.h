/* What the kernel starts for a program besides the program itself. The file may be hostile. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    EXECUTABLE_HEAD_BYTES = 8192,
    INTERPRETER_DEPTH_MAX = 4 /* the kernel's */
};

struct interpreter_of {
    enum {
        INTERPRETER_NONE,
        INTERPRETER_SCRIPT, /* after #! */
        INTERPRETER_LOADER, /* of a 64-bit ELF file */
    } kind;
    char path[PATH_MAX];
};

void executable_parse(struct interpreter_of *found, const char *head, size_t length);

/* Finds none for anything but a regular file that can be read. */
void executable_read(struct interpreter_of *found, const char *path);

/* Listing a loader would let it run other programs, so that is never suggested. */
bool is_loader_name(const char *name);
