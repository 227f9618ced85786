/*
 * The routes and nftables rules that hand every outgoing connection to the gateway. They never
 * vary, so this program runs during the build and writes the netlink messages as C source.
 *
 * In the words of ip(8) and nft(8), for IPv4 and again for IPv6:
 *
 *     ip address add OWN dev lo
 *     ip route add local default dev lo src OWN
 *     chain prerouting: daddr != LOOPBACK, daddr != OWN, tcp: tproxy to CAPTURE
 *     chain output:     daddr != LOOPBACK, daddr != OWN, not tcp: drop
 *
 * None of this confines anything: the namespace has no way out with or without it. tproxy, unlike
 * a redirect, needs no connection tracking, whose table a sandbox would share with the host. A drop
 * on output fails the sender's call at once, so QUIC clients fall back without waiting.
 */
#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stddef.h>
#include <stdio.h>

#include "base/scope.h"
#include "jail/addresses.h"

#define TABLE "holdfast"
#define CREATE (NLM_F_CREATE | NLM_F_ACK)

enum {
    LOOPBACK_INDEX = 1
};

struct family {
    const char *name;
    uint8_t number; /* AF_ and NFPROTO_ agree on it */
    uint32_t address_bytes;
    uint32_t destination_offset;
    const char *loopback;
    uint32_t loopback_bytes;
    const char *own;
    const char *capture;
};

static const struct family families[] = {
    {"ipv4", AF_INET, 4, offsetof(struct iphdr, daddr), "127.0.0.0", 1, OWN_IPV4, CAPTURE_IPV4},
    {"ipv6", AF_INET6, 16, offsetof(struct ip6_hdr, ip6_dst), "::1", 16, OWN_IPV6, CAPTURE_IPV6},
};

struct messages {
    _Alignas(struct nlmsghdr) char bytes[8192];
    size_t length;
};

static void *checked(void *made)
{
    if (made)
        return made;
    fputs("cannot compile the network rules\n", stderr);
    exit(EXIT_FAILURE);
}

static char *next_message(struct messages *messages)
{
    return messages->bytes + messages->length;
}

static void keep_message(struct messages *messages)
{
    messages->length += ((struct nlmsghdr *)next_message(messages))->nlmsg_len;
}

static struct in6_addr binary(const struct family *family, const char *text)
{
    struct in6_addr address = {0};
    checked(inet_pton(family->number, text, &address) == 1 ? &address : NULL);
    return address;
}

static struct nlmsghdr *begin_routing(struct messages *messages, uint16_t type)
{
    struct nlmsghdr *header = mnl_nlmsg_put_header(next_message(messages));
    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | CREATE;
    return header;
}

static void add_routing(struct messages *messages, const struct family *family)
{
    struct in6_addr own = binary(family, family->own);
    struct nlmsghdr *header = begin_routing(messages, RTM_NEWADDR);
    *(struct ifaddrmsg *)mnl_nlmsg_put_extra_header(header, sizeof(struct ifaddrmsg)) =
        (struct ifaddrmsg){
            .ifa_family = family->number,
            .ifa_prefixlen = (uint8_t)(family->address_bytes * 8),
            .ifa_flags = IFA_F_NODAD,
            .ifa_index = LOOPBACK_INDEX,
        };
    mnl_attr_put(header, IFA_LOCAL, family->address_bytes, &own);
    keep_message(messages);

    header = begin_routing(messages, RTM_NEWROUTE);
    *(struct rtmsg *)mnl_nlmsg_put_extra_header(header, sizeof(struct rtmsg)) = (struct rtmsg){
        .rtm_family = family->number,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = RT_SCOPE_HOST,
        .rtm_type = RTN_LOCAL,
    };
    mnl_attr_put_u32(header, RTA_OIF, LOOPBACK_INDEX);
    mnl_attr_put(header, RTA_PREFSRC, family->address_bytes, &own);
    keep_message(messages);
}

static struct nftnl_expr *add_expression(struct nftnl_rule *rule, const char *kind)
{
    struct nftnl_expr *expression = checked(nftnl_expr_alloc(kind));
    nftnl_rule_add_expr(rule, expression);
    return expression;
}

static void compare(struct nftnl_rule *rule, uint32_t operation, const void *value, uint32_t size)
{
    struct nftnl_expr *comparison = add_expression(rule, "cmp");
    nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_OP, operation);
    nftnl_expr_set(comparison, NFTNL_EXPR_CMP_DATA, value, size);
}

static void unless_bound_for(struct nftnl_rule *rule, const struct family *family, const char *text,
                             uint32_t prefix_bytes)
{
    struct nftnl_expr *load = add_expression(rule, "payload");
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_OFFSET, family->destination_offset);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_LEN, prefix_bytes);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
    struct in6_addr address = binary(family, text);
    compare(rule, NFT_CMP_NEQ, &address, prefix_bytes);
}

static void compare_with_tcp(struct nftnl_rule *rule, uint32_t operation)
{
    struct nftnl_expr *load = add_expression(rule, "meta");
    nftnl_expr_set_u32(load, NFTNL_EXPR_META_KEY, NFT_META_L4PROTO);
    nftnl_expr_set_u32(load, NFTNL_EXPR_META_DREG, NFT_REG_1);
    compare(rule, operation, &(uint8_t){IPPROTO_TCP}, 1);
}

static void set_register(struct nftnl_rule *rule, uint32_t number, const void *value, uint32_t size)
{
    struct nftnl_expr *constant = add_expression(rule, "immediate");
    nftnl_expr_set_u32(constant, NFTNL_EXPR_IMM_DREG, number);
    nftnl_expr_set(constant, NFTNL_EXPR_IMM_DATA, value, size);
}

static void capture_tcp(struct nftnl_rule *rule, const struct family *family)
{
    struct in6_addr address = binary(family, family->capture);
    uint16_t port = htons(CAPTURE_PORT);
    compare_with_tcp(rule, NFT_CMP_EQ);
    set_register(rule, NFT_REG_1, &address, family->address_bytes);
    set_register(rule, NFT_REG_2, &port, sizeof port);
    struct nftnl_expr *tproxy = add_expression(rule, "tproxy");
    nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_FAMILY, family->number);
    nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_REG_ADDR, NFT_REG_1);
    nftnl_expr_set_u32(tproxy, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_2);
}

static void drop_the_rest(struct nftnl_rule *rule, const struct family *family)
{
    (void)family;
    compare_with_tcp(rule, NFT_CMP_NEQ);
    struct nftnl_expr *verdict = add_expression(rule, "immediate");
    nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(verdict, NFTNL_EXPR_IMM_VERDICT, NF_DROP);
}

static struct nlmsghdr *begin_nft(struct messages *messages, uint16_t type,
                                  const struct family *family)
{
    return nftnl_nlmsg_build_hdr(next_message(messages), type, family->number, CREATE, 0);
}

/* Adds a chain with one rule, for packets that would leave the sandbox. */
static void add_chain(struct messages *messages, const struct family *family, const char *name,
                      uint32_t hook, void (*finish)(struct nftnl_rule *, const struct family *))
{
    struct nftnl_chain *chain = checked(nftnl_chain_alloc());
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, 0);
    nftnl_chain_nlmsg_build_payload(begin_nft(messages, NFT_MSG_NEWCHAIN, family), chain);
    keep_message(messages);
    nftnl_chain_free(chain);

    struct nftnl_rule *rule = checked(nftnl_rule_alloc());
    nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
    nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, name);
    unless_bound_for(rule, family, family->loopback, family->loopback_bytes);
    unless_bound_for(rule, family, family->own, family->address_bytes);
    finish(rule, family);
    nftnl_rule_nlmsg_build_payload(begin_nft(messages, NFT_MSG_NEWRULE, family), rule);
    keep_message(messages);
    nftnl_rule_free(rule);
}

static void add_rules(struct messages *messages, const struct family *family)
{
    nftnl_batch_begin(next_message(messages), 0);
    keep_message(messages);
    struct nftnl_table *table = checked(nftnl_table_alloc());
    nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
    nftnl_table_nlmsg_build_payload(begin_nft(messages, NFT_MSG_NEWTABLE, family), table);
    keep_message(messages);
    nftnl_table_free(table);
    add_chain(messages, family, "prerouting", NF_INET_PRE_ROUTING, capture_tcp);
    add_chain(messages, family, "output", NF_INET_LOCAL_OUT, drop_the_rest);
    nftnl_batch_end(next_message(messages), 0);
    keep_message(messages);
}

static void print_messages(const struct family *family, const char *name,
                           void (*add)(struct messages *, const struct family *))
{
    struct messages messages = {0};
    add(&messages, family);
    printf("\nstatic const unsigned char %s_%s[] = {", family->name, name);
    for (size_t i = 0; i < messages.length; i++)
        printf("%s0x%02x,", i % 16 ? " " : "\n    ", (unsigned char)messages.bytes[i]);
    puts("\n};");
}

int main(void)
{
    puts("/* Made by capture_compiler.c. */");
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        print_messages(&families[i], "routing", add_routing);
        print_messages(&families[i], "rules", add_rules);
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
