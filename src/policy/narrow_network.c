/*
 * Leaving an allow rule out can widen: one that names a host restrains what a secret or public mode
 * would give there (decide.c). So wherever such a grant stays, the rules for its hosts stay too.
 */
#include <string.h>

#include "base/text.h"
#include "policy/field.h"
#include "policy/method.h"
#include "policy/narrow.h"
#include "policy/rule.h"
#include "policy/s3.h"
#include "policy/secret.h"

struct narrowing {
    const struct network_policy *ceiling;
    const struct policy *asked;
    struct network_policy result;
    struct error *error;
};

static bool covers_hosts(const struct rule *wide, const struct rule *narrow)
{
    bool is_same = strcmp(wide->endpoint.host.text, narrow->endpoint.host.text) == 0;
    if (!wide->is_wildcard)
        return is_same && !narrow->is_wildcard;
    return (is_same && narrow->is_wildcard) ||
           host_is_below(&narrow->endpoint.host, &wide->endpoint.host);
}

static bool covers_endpoints(const struct rule *wide, const struct rule *narrow)
{
    return covers_hosts(wide, narrow) &&
           (narrow->endpoint.port ? rule_opens_port(wide, narrow->endpoint.port)
                                  : wide->endpoint.port == 0);
}

static bool covers_methods(const struct rule *wide, const struct rule *narrow)
{
    auto_free char *methods = narrow->methods ? strdup(narrow->methods) : NULL;
    for (char *rest = methods; wide->methods && rest;)
        if (!methods_include(wide->methods, strsep(&rest, ","), false))
            return false;
    return !wide->methods || methods;
}

/* The same pattern, or one below a folder that the wide one gives whole. */
static bool covers_reading(const char *wide, const char *narrow)
{
    size_t fixed = strcspn(wide, "*");
    return strcmp(wide, narrow) == 0 ||
           (strcmp(wide + fixed, "**") == 0 && fixed > 0 && wide[fixed - 1] == '/' &&
            strncmp(wide, narrow, fixed) == 0);
}

static bool covers(const struct rule *wide, const struct rule *narrow)
{
    const struct url_path *path = &wide->path;
    return covers_endpoints(wide, narrow) && covers_methods(wide, narrow) &&
           (path->sent.length == 0 ||
            (covers_reading(path->strict.data, buffer_text(&narrow->path.strict)) &&
             covers_reading(path->loose.data, buffer_text(&narrow->path.loose))));
}

static bool any_covers(const struct rules *rules, const struct rule *rule)
{
    for (size_t i = 0; i < rules->count; i++)
        if (covers(&rules->items[i], rule))
            return true;
    return false;
}

static bool overlaps(const struct rule *left, const struct rule *right)
{
    return covers_hosts(left, right) || covers_hosts(right, left) ||
           host_agrees(&left->endpoint.host, &right->endpoint.host);
}

/* There, a rule would spare requests the grants, and another spelling would move the bucket. */
static bool is_under_s3_grants(const struct network_policy *ceiling, const struct secret *secret)
{
    return ceiling->limits_s3 && secret->kind == SECRET_SIGV4;
}

static bool is_granted(const struct network_policy *ceiling, const struct rule *rule)
{
    if (any_covers(&ceiling->allow, rule))
        return true;
    for (size_t i = 0; i < ceiling->allow.count; i++)
        if (overlaps(&ceiling->allow.items[i], rule))
            return false;
    for (size_t i = 0; i < ceiling->secrets.count; i++)
        if (any_covers(&ceiling->secrets.items[i].hosts, rule) &&
            !is_under_s3_grants(ceiling, &ceiling->secrets.items[i]))
            return true;
    const struct host *host = &rule->endpoint.host;
    return ceiling->mode == NETWORK_PUBLIC &&
           (host->is_address ? address_classify(&host->address) == ADDRESS_PUBLIC
                             : !host_is_localhost(host));
}

static int copy_rules(struct rules *to, const struct rules *from, struct error *error)
{
    for (size_t i = 0; i < from->count; i++)
        if (denials_add(to, from->items[i].text, error) < 0) /* which reads any rule */
            return -error->code;
    return 0;
}

static bool replaces_rules(const struct narrowing *self)
{
    return self->result.mode == NETWORK_ALLOWLIST && policy_names(self->asked, "network.allow");
}

static int choose_mode(struct narrowing *self)
{
    const struct network_policy *wanted = &self->asked->network;
    enum network_mode most = self->ceiling->mode;
    enum network_mode *mode = &self->result.mode;
    *mode = policy_names(self->asked, "network.mode")    ? wanted->mode
            : policy_names(self->asked, "network.allow") ? NETWORK_ALLOWLIST
                                                         : most;
    if (*mode == NETWORK_PUBLIC && most != NETWORK_PUBLIC)
        return refuse_widening(self->error, "network.mode", "the tenant's policy says %s",
                               field_by_key("network.mode")->choices[most]);
    if (*mode == NETWORK_NONE && wanted->allow.count + wanted->secrets.count > 0 &&
        policy_names(self->asked, "network.mode"))
        return refuse(self->error,
                      "network.mode is none, so a rule or a secret can have no effect");
    *mode = *mode < most ? *mode : most;
    return 0;
}

static int pick_rules(struct narrowing *self)
{
    const struct rules *wanted = &self->asked->network.allow;
    for (size_t i = 0; i < wanted->count; i++)
        if (!is_granted(self->ceiling, &wanted->items[i]))
            return refuse_widening(self->error, "network.allow",
                                   "the tenant's policy does not allow %.200s",
                                   wanted->items[i].text);
    if (self->result.mode == NETWORK_NONE)
        return 0;
    if (!replaces_rules(self) &&
        copy_rules(&self->result.allow, &self->ceiling->allow, self->error) < 0)
        return -self->error->code;
    return copy_rules(&self->result.allow, wanted, self->error);
}

static int keep_secret_for(struct narrowing *self, const struct secret *secret,
                           const struct rule *host)
{
    static const struct origin root = {.folder = "/"};
    auto_buffer struct buffer text = {0};
    auto_buffer struct buffer source = {0};
    buffer_printf(&text, "%s%s", host->is_wildcard ? "*." : "",
                  endpoint_spell(&host->endpoint).text);
    secret_spell_source(&source, secret);
    if (text.failed || source.failed)
        return out_of_memory(self->error);
    struct secrets *kept = &self->result.secrets;
    if (secrets_add_host(kept, secret->name, text.data, self->error) < 0)
        return -self->error->code;
    struct secret *copy = secrets_find(kept, secret->name);
    copy->kind = secret->kind;
    copy->refresh_ms = secret->refresh_ms;
    return secret_set_source(copy, source.data, &root, self->error);
}

/* A secret that the request did not speak of stays for the hosts that it can still reach. */
static int keep_unnamed_secret(struct narrowing *self, const struct secret *secret,
                               const struct rule *host)
{
    if (!replaces_rules(self))
        return keep_secret_for(self, secret, host);
    const struct rules *allow = &self->result.allow;
    int status = 0;
    for (size_t i = 0; status == 0 && i < allow->count; i++) {
        if (covers_hosts(&allow->items[i], host))
            status = keep_secret_for(self, secret, host);
        else if (covers_endpoints(host, &allow->items[i]) &&
                 !is_under_s3_grants(self->ceiling, secret))
            status = keep_secret_for(self, secret, &allow->items[i]);
    }
    return status;
}

static int keep_named_secret(struct narrowing *self, const char *name, const struct rule *host)
{
    const struct secret *secret = secrets_find(&self->ceiling->secrets, name);
    if (!secret || !any_covers(&secret->hosts, host) ||
        (is_under_s3_grants(self->ceiling, secret) && !rules_contain(&secret->hosts, host->text)))
        return refuse_widening(self->error, "secrets", "the tenant has no secret %s for %.200s",
                               name, host->text);
    bool is_ruled = false;
    for (size_t i = 0; i < self->asked->network.allow.count; i++)
        is_ruled |= covers_hosts(&self->asked->network.allow.items[i], host);
    const struct rules *allow = &self->ceiling->allow;
    for (size_t i = 0; !is_ruled && i < allow->count; i++)
        if (overlaps(&allow->items[i], host) &&
            rules_add(&self->result.allow, allow->items[i].text, self->error) < 0)
            return -self->error->code;
    return keep_secret_for(self, secret, host);
}

static int pick_secrets(struct narrowing *self)
{
    bool is_named = policy_names(self->asked, "secrets");
    const struct secrets *secrets =
        is_named ? &self->asked->network.secrets : &self->ceiling->secrets;
    int status = 0;
    for (size_t i = 0; i < secrets->count && (is_named || self->result.mode != NETWORK_NONE); i++) {
        const struct secret *secret = &secrets->items[i];
        for (size_t h = 0; status == 0 && h < secret->hosts.count; h++)
            status = is_named ? keep_named_secret(self, secret->name, &secret->hosts.items[h])
                              : keep_unnamed_secret(self, secret, &secret->hosts.items[h]);
    }
    return status;
}

/* Without its secret, a host that only its rules restrain would be open to public mode. */
static int check_public_stays_restrained(const struct narrowing *self)
{
    const struct network_policy *ceiling = self->ceiling;
    if (self->result.mode == NETWORK_PUBLIC && policy_names(self->asked, "secrets") &&
        ceiling->allow.count > 0 && ceiling->secrets.count > 0)
        return refuse_as(self->error, EACCES,
                         "secrets: under this tenant's policy, choosing among them takes "
                         "network.mode: allowlist");
    return 0;
}

static int pick_ranges(struct narrowing *self)
{
    const struct ranges *most = &self->ceiling->private_ranges;
    const struct ranges *wanted =
        policy_names(self->asked, "network.private") ? &self->asked->network.private_ranges : most;
    for (size_t i = 0; i < wanted->count; i++) {
        const struct range *range = &wanted->items[i];
        bool is_held = false;
        for (size_t j = 0; j < most->count; j++)
            is_held |=
                most->items[j].bits <= range->bits && range_holds(&most->items[j], &range->first);
        if (!is_held)
            return refuse_widening(self->error, "network.private",
                                   "the tenant's policy does not open %s", range_text(range).text);
        if (ranges_add(&self->result.private_ranges, range_text(range).text, self->error) < 0)
            return -self->error->code;
    }
    return 0;
}

/* Grants go with the keys' last host for them, or they would bring those keys back. */
static int pick_s3_grants(struct narrowing *self)
{
    const struct network_policy *ceiling = self->ceiling;
    bool is_named = policy_names(self->asked, "network.s3");
    bool has_host = s3_has_host(secrets_find_keys(&self->result.secrets));
    const struct strings *wanted = is_named ? &self->asked->network.s3 : &ceiling->s3;
    for (size_t i = 0; i < wanted->count && (is_named || has_host); i++) {
        struct s3_scope scope;
        if (s3_scope_parse(&scope, wanted->items[i], self->error) < 0)
            return -self->error->code;
        if (!has_host && s3_has_host(secrets_find_keys(&ceiling->secrets)))
            return refuse_as(self->error, EACCES,
                             "network.s3: the sandbox has a grant of %.200s, and this network "
                             "leaves out the keys or the host that it needs",
                             wanted->items[i]);
        if (!has_host || (ceiling->limits_s3 && !s3_grants_find(&ceiling->s3, &scope)))
            return refuse_widening(self->error, "network.s3",
                                   "the tenant's policy does not give %.200s", wanted->items[i]);
        if (s3_grants_add(&self->result.s3, wanted->items[i], self->error) < 0)
            return -self->error->code;
    }
    return 0;
}

int narrow_network(struct policy *policy, const struct policy *asked, struct error *error)
{
    if (asked->network.publish.count > 0)
        return refuse_as(error, EACCES,
                         "network.publish: a request cannot open the host's ports. Reach the "
                         "sandbox's at PORT-ID.HOST");
    struct narrowing self = {.ceiling = &policy->network, .asked = asked, .error = error};
    self.result.requests = policy->network.requests;
    if (choose_mode(&self) < 0 || pick_rules(&self) < 0 || pick_secrets(&self) < 0 ||
        check_public_stays_restrained(&self) < 0 || pick_ranges(&self) < 0 ||
        pick_s3_grants(&self) < 0 ||
        copy_rules(&self.result.deny, &policy->network.deny, error) < 0 ||
        copy_rules(&self.result.deny, &asked->network.deny, error) < 0) {
        network_policy_free(&self.result);
        return -error->code;
    }
    if (self.result.mode != policy->network.mode || asked->network.deny.count > 0)
        policy->named |= field_bit(field_by_key("network.mode"));
    policy->named |= asked->named & field_bit(field_by_key("network.s3"));
    self.result.databases = policy->network.databases; /* for narrow_databases */
    policy->network.databases = (struct databases){0};
    network_policy_free(&policy->network);
    policy->network = self.result;
    return 0;
}
