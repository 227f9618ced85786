/*
 * Runs a command, and then code that keeps its variables.
 *
 *     cc library.c $(pkg-config --cflags --libs holdfast) && ./a.out
 */
#include <holdfast.h>
#include <stdio.h>

static void print_field(hf_result *result, const char *field)
{
    const char *text = hf_result_text(result, hf_result_ok(result) ? field : "message", NULL);
    printf("%s: %s\n", hf_result_text(result, "status", NULL), text ? text : "");
    hf_result_free(result);
}

static int run_once(const hf_options *options, hf_error *error)
{
    const char *command[] = {"printf", "hello", NULL};
    hf_result *result;
    int status = hf_run(&result, command, options, error);
    if (status == 0)
        print_field(result, "stdout");
    return status;
}

static int run_cells(const hf_options *options, hf_error *error)
{
    const char *cells[] = {"(price := 6)", "price * 7"};
    hf_sandbox *sandbox;
    int status = hf_sandbox_create(&sandbox, NULL, options, error);
    for (int i = 0; status == 0 && i < 2; i++) {
        hf_result *result;
        status = hf_sandbox_eval(&result, sandbox, "python", cells[i], NULL, error);
        if (status == 0)
            print_field(result, "value");
    }
    hf_sandbox_close(sandbox, NULL);
    return status;
}

int main(void)
{
    hf_error error;
    hf_options options = HF_OPTIONS_INIT;
    options.policy = "{filesystem: {workdir: none}, resources: {memory_mb: 256}}";
    options.timeout_ms = 30000;
    if (run_once(&options, &error) < 0 || run_cells(&options, &error) < 0) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    return 0;
}
