/* The input is a policy file. */
#include "round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct policy policy;
    struct error error;
    policy_init(&policy);
    if (policy_load(&policy, "input", (const char *)data, size, &fuzz_origin, &error) == 0)
        require_round_trip(&policy);
    policy_free(&policy);
    return 0;
}
