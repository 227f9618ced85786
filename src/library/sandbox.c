/* Named sandboxes. A handle holds no connection and never changes, so threads can share it. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "library/program.h"
#include "library/run.h"

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define TEMPORARY_PREFIX "tmp-"

enum {
    NAME_MAX_BYTES = 64,
    RANDOM_LETTERS = 12,
};

struct hf_sandbox {
    char name[NAME_MAX_BYTES + 1];
    pid_t owner; /* of a temporary one; else 0 */
    char program[PATH_MAX];
    bool has_environment;
    struct strings environment;
};

/* holdfast checks names too, but would first read "-x" as a flag and "a:b" as a path. */
static bool require_name(struct call *call, const char *name)
{
    bool is_valid = name && strspn(name, LETTERS_AND_DIGITS) > 0 &&
                    strlen(name) <= NAME_MAX_BYTES && !name[strspn(name, LETTERS_AND_DIGITS "._-")];
    return call_require(call, is_valid,
                        "a name has up to 64 letters, digits, dots, dashes and underscores, and "
                        "starts with a letter or a digit");
}

static void handle_free(hf_sandbox *sandbox)
{
    if (sandbox)
        strings_free(&sandbox->environment);
    free(sandbox);
}

static int choose_name(hf_sandbox *sandbox, struct call *call, const char *name)
{
    if (name) {
        if (require_name(call, name))
            snprintf(sandbox->name, sizeof sandbox->name, "%s", name);
        return -call->error.code;
    }
    sandbox->owner = getpid();
    int status = random_word(stpcpy(sandbox->name, TEMPORARY_PREFIX), RANDOM_LETTERS);
    return status < 0 ? fail(&call->error, -status, "cannot get random bytes") : 0;
}

static int keep_settings(hf_sandbox *sandbox, struct call *call)
{
    const char *const *variables = call->options.environment;
    sandbox->has_environment = variables != NULL;
    for (; variables && *variables; variables++)
        if (strings_add(&sandbox->environment, *variables) < 0)
            return out_of_memory(&call->error);
    return program_find(sandbox->program, call->options.program, &call->error);
}

/* Returns NULL with the fault in the call. */
static hf_sandbox *handle_new(struct call *call, const char *name)
{
    if (call->error.code)
        return NULL;
    hf_sandbox *sandbox = calloc(1, sizeof *sandbox);
    if (!sandbox)
        out_of_memory(&call->error);
    else if (choose_name(sandbox, call, name) == 0 && keep_settings(sandbox, call) == 0)
        return sandbox;
    handle_free(sandbox);
    return NULL;
}

static struct call begin_in(const hf_sandbox *sandbox, const hf_options *options, hf_error *error)
{
    static const char *const no_variables[] = {NULL};
    struct call call = call_begin(options, error);
    if (!call_require(&call, sandbox != NULL, "no sandbox was given"))
        return call;
    call.options.program = sandbox->program;
    call.options.environment = (const char *const *)sandbox->environment.items;
    if (sandbox->has_environment && !call.options.environment)
        call.options.environment = no_variables;
    return call;
}

const char *hf_sandbox_name(const hf_sandbox *sandbox)
{
    return sandbox ? sandbox->name : "";
}

/* Completes a create or a fork. Cut short, it could leave a sandbox that nobody has a handle to. */
static int make(hf_sandbox **made, struct call *call, const char *name)
{
    *made = NULL;
    hf_sandbox *sandbox = handle_new(call, name);
    if (!sandbox)
        return -call->error.code;
    call_word(call, "%s", sandbox->name);
    if (sandbox->owner)
        call_word(call, "--owner=%d", (int)sandbox->owner);
    call->must_finish = true;
    int status = call_for_result(call, NULL);
    if (status < 0)
        handle_free(sandbox);
    else
        *made = sandbox;
    return status;
}

int hf_sandbox_create(hf_sandbox **sandbox, const char *name, const hf_options *options,
                      hf_error *error)
{
    auto_call struct call call = call_begin(options, error);
    call_word(&call, "create");
    return call_end(&call, make(sandbox, &call, name));
}

int hf_sandbox_fork(hf_sandbox **copy, const hf_sandbox *sandbox, const char *name,
                    const hf_options *options, hf_error *error)
{
    auto_call struct call call = begin_in(sandbox, options, error);
    call_word(&call, "fork");
    call_word(&call, "%s", hf_sandbox_name(sandbox));
    return call_end(&call, make(copy, &call, name));
}

static bool is_listed(const hf_result *listing, const char *name)
{
    for (size_t i = 0; i < hf_result_count(listing, "sandboxes"); i++) {
        char field[64];
        snprintf(field, sizeof field, "sandboxes.%zu.name", i);
        const char *listed = hf_result_text(listing, field, NULL);
        if (listed && strcmp(listed, name) == 0)
            return true;
    }
    return false;
}

static int check_that_it_exists(struct call *call, const char *name)
{
    hf_result *listing = NULL;
    call_word(call, "ls");
    int status = call_for_result(call, &listing);
    if (status == 0 && !is_listed(listing, name))
        status = fail_plainly(&call->error, ENOENT, "there is no sandbox called '%s'", name);
    hf_result_free(listing);
    return status;
}

int hf_sandbox_open(hf_sandbox **sandbox, const char *name, const hf_options *options,
                    hf_error *error)
{
    auto_call struct call call = call_begin(options, error);
    *sandbox = NULL;
    if (require_name(&call, name) && check_that_it_exists(&call, name) == 0)
        *sandbox = handle_new(&call, name);
    return call_end(&call, -call.error.code);
}

int hf_sandbox_exec(hf_result **result, const hf_sandbox *sandbox, const char *const *command,
                    const hf_options *options, hf_error *error)
{
    auto_call struct call call = begin_in(sandbox, options, error);
    *result = NULL;
    call_word(&call, "exec");
    call_word(&call, "%s", hf_sandbox_name(sandbox));
    call_operands(&call, command);
    return call_end(&call, call_for_result(&call, result));
}

int hf_sandbox_eval(hf_result **result, const hf_sandbox *sandbox, const char *language,
                    const char *code, const hf_options *options, hf_error *error)
{
    auto_call struct call call = begin_in(sandbox, options, error);
    *result = NULL;
    call_word(&call, "eval");
    run_add_code(&call, language, code);
    call_word(&call, "--in=%s", hf_sandbox_name(sandbox));
    return call_end(&call, call_for_result(&call, result));
}

static void add_path(struct call *call, const hf_sandbox *sandbox, const char *path)
{
    if (call_require(call, path && path[0], "no path was given"))
        call_word(call, "%s:%s", hf_sandbox_name(sandbox), path);
}

int hf_sandbox_read_file(char **content, size_t *bytes, const hf_sandbox *sandbox, const char *path,
                         size_t max_bytes, const hf_options *options, hf_error *error)
{
    auto_call struct call call = begin_in(sandbox, options, error);
    struct buffer file = {0};
    call_word(&call, "cp");
    add_path(&call, sandbox, path);
    call_word(&call, "-");
    int status = call_for_bytes(&call, &file, max_bytes);
    if (status == -EFBIG)
        fail_plainly(&call.error, EFBIG, "%.400s has more than %zu bytes", path, max_bytes);
    *content = file.data;
    if (bytes)
        *bytes = file.length;
    return call_end(&call, status);
}

int hf_sandbox_write_file(const hf_sandbox *sandbox, const char *path, const void *content,
                          size_t bytes, const hf_options *options, hf_error *error)
{
    auto_call struct call call = begin_in(sandbox, options, error);
    call_require(&call, content || !bytes, "no content was given");
    call_word(&call, "cp");
    call_word(&call, "-");
    add_path(&call, sandbox, path);
    call_input(&call, content, bytes);
    return call_end(&call, call_for_result(&call, NULL));
}

int hf_sandbox_snapshot(const hf_sandbox *sandbox, const char *name, const hf_options *options,
                        hf_error *error)
{
    auto_call struct call call = begin_in(sandbox, options, error);
    call_word(&call, "snapshot");
    call_word(&call, "save");
    call_word(&call, "%s", hf_sandbox_name(sandbox));
    if (require_name(&call, name))
        call_word(&call, "%s", name);
    call.must_finish = true;
    return call_end(&call, call_for_result(&call, NULL));
}

int hf_sandbox_close(hf_sandbox *sandbox, hf_error *error)
{
    auto_call struct call call = begin_in(sandbox, NULL, error);
    int status = 0;
    /* A forked child has a copy of the handle, but the sandbox is still its parent's. */
    if (sandbox && sandbox->owner == getpid()) {
        call_word(&call, "rm");
        call_word(&call, "%s", sandbox->name);
        status = call_for_result(&call, NULL);
    }
    handle_free(sandbox);
    return call_end(&call, status);
}
