/* Ports of the sandbox that are offered on the host. */
#include "policy/network.h"

#include <string.h>

#include "policy/policy.h"
#include "policy/rule.h"

static int parse_address(struct address *address, const char *text, size_t length,
                         struct error *error)
{
    struct host host;
    int status = host_parse(&host, text, length, error);
    if (status < 0)
        return status;
    bool is_any = strcmp(host.text, "0.0.0.0") == 0 || strcmp(host.text, "[::]") == 0;
    if (!host.is_address || (!is_any && address_classify(&host.address) == ADDRESS_UNUSABLE))
        return refuse(error, "'%s' is no address to listen on, such as 127.0.0.1 or 0.0.0.0",
                      host.text);
    *address = host.address;
    return 0;
}

static int parse(struct publication *publication, const char *text, struct error *error)
{
    const char *last = strrchr(text, ':');
    const char *first = last ? memrchr(text, ':', (size_t)(last - text)) : NULL;
    const char *host_port = first ? first + 1 : text;
    if (!last || !port_parse(&publication->host_port, host_port, (size_t)(last - host_port)) ||
        !port_parse(&publication->port, last + 1, strlen(last + 1)))
        return refuse(error, "expected [ADDRESS:]HOSTPORT:PORT with ports from 1 to 65535, such "
                             "as 8080:80");
    publication->address = address_of_ipv4((uint8_t[]){127, 0, 0, 1});
    return first ? parse_address(&publication->address, text, (size_t)(first - text), error) : 0;
}

static bool same_listener(const struct publication *a, const struct publication *b)
{
    return a->host_port == b->host_port && address_same(&a->address, &b->address);
}

int publications_add(struct publications *publications, const char *text, struct error *error)
{
    struct publication publication = {0};
    int status = parse(&publication, text, error);
    if (status < 0)
        return status;
    for (size_t i = 0; i < publications->count; i++)
        if (same_listener(&publications->items[i], &publication) &&
            publications->items[i].port == publication.port)
            return 0;
    if (publications->count == POLICY_MAX_ENTRIES)
        return refuse(error, "more than %d published ports", POLICY_MAX_ENTRIES);
    struct publication *items = array_grow(publications->items, publications->count, sizeof *items);
    if (!items)
        return out_of_memory(error);
    items[publications->count++] = publication;
    publications->items = items;
    return 0;
}

void publication_spell(struct buffer *out, const struct publication *publication)
{
    buffer_printf(out, "%s:%u:%u", host_of_address(&publication->address).text,
                  publication->host_port, publication->port);
}

/* For each of these rules the gateway listens on the sandbox's own loopback. */
static int check_port_is_free(const struct rules *rules, uint16_t port, struct error *error)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];
        if (!rule->is_wildcard && rule_opens_port(rule, port) &&
            host_is_localhost(&rule->endpoint.host))
            return refuse(error,
                          "port %u in the sandbox leads to the host because of '%.200s', so it "
                          "cannot be published; give --publish another one",
                          port, rule->text);
    }
    return 0;
}

static int check_one(const struct network_policy *network, const struct publication *publication,
                     struct error *error)
{
    for (const struct publication *other = network->publish.items; other < publication; other++)
        if (same_listener(other, publication))
            return refuse(error,
                          "%s:%u is published for both port %u and port %u; give --publish "
                          "another host port",
                          host_of_address(&other->address).text, other->host_port, other->port,
                          publication->port);
    int status = check_port_is_free(&network->allow, publication->port, error);
    for (size_t i = 0; status == 0 && i < network->secrets.count; i++)
        status = check_port_is_free(&network->secrets.items[i].hosts, publication->port, error);
    return status;
}

int publications_check(const struct network_policy *network, struct error *error)
{
    int status = 0;
    for (size_t i = 0; status == 0 && i < network->publish.count; i++)
        status = check_one(network, &network->publish.items[i], error);
    return status;
}
