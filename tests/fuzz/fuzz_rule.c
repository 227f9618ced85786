/* The input is one entry of any network list, or a host as a sandbox might send it. */
#include "round_trip.h"

#include "policy/assign.h"
#include "policy/decide.h"

static struct error error;

/* Any refused connection that has a fix is allowed by it. */
static void require_fix_works(const struct endpoint *to)
{
    struct network_policy network = {.mode = NETWORK_ALLOWLIST};
    struct decision decision = decide_connection(&network, to);
    assert(!decision.allowed);
    if (!decision.fix[0])
        return;
    char *rule = decision.fix + strlen("--allow ");
    rule += *rule == '\'';
    *strchrnul(rule, '\'') = '\0';
    assert(rules_add(&network.allow, rule, &error) == 0);
    assert(decide_connection(&network, to).allowed && decide_host(&network, &to->host).allowed);
    network_policy_free(&network);
}

static void check_endpoint(const char *bytes, size_t length)
{
    struct endpoint first, second;
    if (endpoint_parse(&first, bytes, length, &error) < 0)
        return;
    struct endpoint_text spelt = endpoint_spell(&first);
    assert(!spelt.text[strspn(spelt.text, "abcdefghijklmnopqrstuvwxyz0123456789-_.:[]")]);
    assert(endpoint_parse(&second, spelt.text, strlen(spelt.text), &error) == 0);
    assert(strcmp(first.host.text, second.host.text) == 0 && first.port == second.port);
    assert(first.host.is_address == second.host.is_address);
    require_fix_works(&first);
}

static void check_rule(const char *text)
{
    struct network_policy network = {0};
    if (rules_add(&network.allow, text, &error) < 0)
        return;
    const struct rule *first = &network.allow.items[0];
    assert(rules_add(&network.deny, first->text, &error) == 0);
    const struct rule *second = &network.deny.items[0];
    assert(strcmp(first->text, second->text) == 0);
    assert(strcmp(buffer_text(&first->path.loose), buffer_text(&second->path.loose)) == 0);
    for (const char *next = first->text; *next; next++)
        assert(*next >= ' ' && *next <= '~' && *next != '\'' && *next != '\\');
    network_policy_free(&network);
}

static void check_flag(const char *flag, const char *text)
{
    struct policy policy;
    policy_init(&policy);
    if (policy_assign(&policy, field_by_flag(flag, text), text, NULL, &error) == 0)
        require_round_trip(&policy);
    policy_free(&policy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = input_text(data, size);
    check_endpoint((const char *)data, size);
    check_rule(text);
    check_flag("allow", text);
    check_flag("allow-private", text);
    check_flag("publish", text);
    check_flag("secret", text);
    return 0;
}
