/*
 * libholdfast: run commands and code in holdfast's sandboxes.
 *
 * Each call starts the holdfast program and waits for it, so nothing about the calling process
 * changes. The library has no global state, prints nothing, never exits, and handles no signal.
 *
 * Errors     A function that can fail returns 0, or a negative errno with a message in `error`,
 *            which may be NULL. A command that fails or is refused is no error: it has a result.
 * Ownership  What comes back through the first argument is the caller's to free, and is NULL after
 *            an error. Arguments are borrowed for the call. Freeing or closing NULL does nothing.
 * Threads    Any handle may be used by several threads at once, until one frees or closes it.
 * Stability  A program built with this header works with every later libholdfast.so.0.
 */
#ifndef HOLDFAST_H
#define HOLDFAST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct hf_cancel hf_cancel;
typedef struct hf_result hf_result;
typedef struct hf_sandbox hf_sandbox;

typedef struct hf_error {
    char message[1024];
} hf_error;

/* Start from HF_OPTIONS_INIT. Zero means the default, and NULL in place of the options means all.
 */
typedef struct hf_options {
    size_t size;
    const char *policy;       /* the text of a policy, JSON or YAML */
    const char *const *flags; /* laid over it, one word each: {"--memory=1G", "--rm", NULL} */
    uint64_t timeout_ms;      /* short for --timeout */
    const void *input;        /* the stdin of hf_run and hf_sandbox_exec */
    size_t input_bytes;
    hf_cancel *cancel;
    const char *folder; /* stands in for the current folder */

    /* A sandbox's handle keeps these two from when it was made, and uses them for every call. */
    const char *program; /* absolute. Else $HOLDFAST_PROGRAM, else PATH's absolute entries */
    const char *const *environment; /* holdfast's own, where secrets come from. Else `environ` */
} hf_options;

// clang-format off
#define HF_OPTIONS_INIT {sizeof(hf_options), NULL, NULL, 0, NULL, 0, NULL, NULL, NULL, NULL}
// clang-format on

/* The library's version, such as "0.1.0". */
const char *hf_version(void);

/* In a fresh sandbox. `command` ends with NULL. `language` is "python" if it is NULL. */
int hf_run(hf_result **result, const char *const *command, const hf_options *options,
           hf_error *error);
int hf_eval(hf_result **result, const char *language, const char *code, const hf_options *options,
            hf_error *error);

/* Any other subcommand that has --json, such as {"apply", ID, NULL} or {"rm", NAME, NULL}. */
int hf_invoke(hf_result **result, const char *const *words, const hf_options *options,
              hf_error *error);

/*
 * A result is the object that --json prints. A field is named by its path: "status", "error.name",
 * "displays.0.mime". Text belongs to the result, ends with a NUL and may hold others, so its size
 * goes to `bytes` unless that is NULL. A field that is missing, null or of another type reads as
 * NULL, -1 or an empty list. True and false are 1 and 0.
 */
bool hf_result_ok(const hf_result *result); /* is the status "completed"? */
const char *hf_result_text(const hf_result *result, const char *field, size_t *bytes);
int64_t hf_result_number(const hf_result *result, const char *field);
size_t hf_result_count(const hf_result *result, const char *field);
const char *hf_result_json(const hf_result *result);
void hf_result_free(hf_result *result);

/*
 * A sandbox that outlives a command. With a NULL name, create and fork make a temporary one, which
 * is removed when it is closed or this process ends. One with a name stays, and can be opened.
 */
int hf_sandbox_create(hf_sandbox **sandbox, const char *name, const hf_options *options,
                      hf_error *error);
int hf_sandbox_open(hf_sandbox **sandbox, const char *name, const hf_options *options,
                    hf_error *error);
int hf_sandbox_fork(hf_sandbox **copy, const hf_sandbox *sandbox, const char *name,
                    const hf_options *options, hf_error *error);
const char *hf_sandbox_name(const hf_sandbox *sandbox);

int hf_sandbox_exec(hf_result **result, const hf_sandbox *sandbox, const char *const *command,
                    const hf_options *options, hf_error *error);
int hf_sandbox_eval(hf_result **result, const hf_sandbox *sandbox, const char *language,
                    const char *code, const hf_options *options, hf_error *error);

/* Gives -EFBIG for more than `max_bytes`. A NUL follows the content. Release it with free(). */
int hf_sandbox_read_file(char **content, size_t *bytes, const hf_sandbox *sandbox, const char *path,
                         size_t max_bytes, const hf_options *options, hf_error *error);
int hf_sandbox_write_file(const hf_sandbox *sandbox, const char *path, const void *content,
                          size_t bytes, const hf_options *options, hf_error *error);

/* Keeps its files, for sandboxes that are created with the flag --from=NAME. */
int hf_sandbox_snapshot(const hf_sandbox *sandbox, const char *name, const hf_options *options,
                        hf_error *error);

/* Frees the handle, even if a temporary sandbox cannot be removed. */
int hf_sandbox_close(hf_sandbox *sandbox, hf_error *error);

/*
 * A request ends every call that has this in its options, now or later. A command that had started
 * gives a result with the status "cancelled"; other calls give -ECANCELED. It may come from any
 * thread, or from a signal handler.
 */
int hf_cancel_new(hf_cancel **cancel, hf_error *error);
void hf_cancel_request(hf_cancel *cancel);
void hf_cancel_free(hf_cancel *cancel);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
