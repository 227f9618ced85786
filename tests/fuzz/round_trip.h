/* What the policy targets demand of any policy that was accepted: it shows and loads back. */
#pragma once

#include "fuzz.h"

#include "policy/load.h"
#include "policy/show.h"

static const struct origin fuzz_origin = {"/workspace/[a]", "/home/ada"};

static inline void require_round_trip_as(const struct policy *policy, enum policy_format format)
{
    static const struct origin elsewhere = {"/srv", "/root"};
    auto_buffer struct buffer first = {0};
    auto_buffer struct buffer second = {0};
    struct error error;
    if (policy_show(&first, policy, format, &error) < 0 || first.length > POLICY_MAX_BYTES)
        return;
    struct policy loaded;
    policy_init(&loaded);
    if (policy_load(&loaded, "shown", first.data, first.length, &elsewhere, &error) < 0 ||
        policy_finish(&loaded, true, &error) < 0 ||
        policy_show(&second, &loaded, format, &error) < 0 || strcmp(first.data, second.data) != 0)
        abort();
    policy_free(&loaded);
}

static inline void require_round_trip(struct policy *policy)
{
    struct error error;
    if (policy_finish(policy, false, &error) < 0)
        return;
    require_round_trip_as(policy, FORMAT_YAML);
    require_round_trip_as(policy, FORMAT_JSON);
}
