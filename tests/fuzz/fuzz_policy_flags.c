/* The input is lines of FLAG=VALUE. */
#include "policy/assign.h"
#include "round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = strndup((const char *)data, size);
    struct policy policy;
    policy_init(&policy);
    for (char *rest = text; rest;) {
        char *value = strsep(&rest, "\n");
        const char *flag = strsep(&value, "=");
        const struct field *field = field_by_flag(flag, value);
        struct error error;
        if (field && value)
            policy_assign(&policy, field, value, &fuzz_origin, &error);
    }
    require_round_trip(&policy);
    policy_free(&policy);
    return 0;
}
