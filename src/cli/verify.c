/* `holdfast verify`. */
#include "verify/verify.h"

#include "base/io.h"
#include "base/json.h"
#include "cli/report.h"
#include "cli/words.h"
#include "sandbox/preview.h"

static int report(const struct options *options, const struct checklist *list, int junit,
                  struct error *error)
{
    auto_buffer struct buffer text = {0};
    if (junit >= 0) {
        checklist_write_junit(&text, list);
        int status = text.failed ? -ENOMEM : write_all(junit, text.data, text.length);
        if (status < 0)
            return fail(error, -status, "cannot write %s", options->junit_file);
        buffer_truncate(&text, 0);
    }
    if (options->json)
        return print_json(checklist_describe(list), error);
    checklist_write_text(&text, list);
    return print_buffer(&text, error);
}

int command_verify(const struct options *options, struct error *error)
{
    /* Or the defaults would be proved, in place of the policy that was meant. */
    if (options->operands[0])
        return refuse(error, "verify takes only options. For a policy file: --policy %s",
                      options->operands[0]);
    auto_close int junit =
        options->junit_file ? open_report_file(options, "--junit", options->junit_file, error) : -1;
    auto_strings struct strings steering = {0};
    if ((options->junit_file && junit < 0) || options_list_steering(options, &steering, error) < 0)
        return -error->code;
    auto_preview struct preview preview;
    struct checklist list = {0};
    int status =
        preview_make(&preview, &options->policy, options->insist_on_workdir, &steering, error);
    if (status == 0)
        status = verify(&preview.view, &list, error);
    if (status == 0)
        status = report(options, &list, junit, error);
    json_decref(list.checks);
    return status < 0 ? status : list.counts[MARK_FAIL] > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
