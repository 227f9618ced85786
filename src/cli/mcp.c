/* `holdfast mcp`. */
#include <stdio.h>

#include "base/random.h"
#include "cli/sandboxes.h"
#include "cli/say.h"
#include "mcp/pipes.h"

int command_mcp(const struct options *options, struct error *error)
{
    if (options->operands[0])
        return refuse(
            error,
            "unexpected '%s'. To confine another MCP server: holdfast run --timeout none -- SERVER",
            options->operands[0]);
    struct caller caller;
    auto_state struct state state;
    auto_strings struct strings steering = {0};
    auto_strings struct strings notices = {0};
    char name[] = "mcp-123456";
    struct workplace workplace = {.caller = &caller,
                                  .state = &state,
                                  .output_folder = options->output_folder,
                                  .overwrite = options->overwrite};
    if (open_state(&caller, &state, error) < 0 ||
        creation_of(options, &caller, &steering, &workplace.creation, error) < 0 ||
        owner_identify(&workplace.creation.owner, getpid(), error) < 0)
        return -error->code;
    if (random_word(name + 4, sizeof name - 5) < 0)
        return fail(error, errno, "cannot get random bytes");
    workplace.creation.name = name;
    if (life_check_policy(&options->policy, error) < 0)
        return -error->code;
    int status = mcp_serve_stdio(&workplace, error);
    struct error later;
    if (workplace_clear(&workplace, &notices, &later) < 0)
        say("%s", later.message);
    if (!options->quiet)
        say_each(&notices);
    return status;
}
