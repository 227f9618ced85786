/* The input is a datagram for the sandbox's resolver. */
#include "fuzz.h"

#include "gateway/dns.h"
#include "gateway/names.h"

enum {
    HEADER_BYTES = 12,
    RECORD_BYTES = 16,
};

/* Returns where the question ends. */
static size_t spell_question(const uint8_t *message, struct buffer *name)
{
    size_t at = HEADER_BYTES;
    for (; message[at]; at += message[at] + 1U) {
        assert(message[at] < 64);
        buffer_append(name, ".", name->length > 0);
        buffer_append(name, message + at + 1, message[at]);
    }
    assert(at + 1 - HEADER_BYTES <= 255);
    return at + 5;
}

static struct address enter(const struct host *host)
{
    struct names names = {0};
    struct name_entry *entry = names_enter(&names, host);
    struct address address = name_address(entry);
    assert(names_own(&address) && names_at(&names, &address) == entry);
    assert(strcmp(name_host(entry).text, host->text) == 0);
    names_free(&names);
    return address;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dns_question question;
    size = size < DNS_BYTES_MAX ? size : DNS_BYTES_MAX;
    bool is_query = dns_parse(&question, data, size);
    assert(is_query == (size >= HEADER_BYTES && !(data[2] & 0x80)));
    if (!is_query)
        return 0;
    bool has_record = question.code == DNS_OK && question.type == DNS_TYPE_A;
    struct address address = has_record ? enter(&question.host) : (struct address){0};
    uint8_t answer[DNS_BYTES_MAX] = {0};
    memcpy(answer, data, size);
    size_t length = dns_answer(answer, &question, question.code, has_record ? &address : NULL);

    assert(memcmp(answer, data, 2) == 0 && answer[2] == (0x80 | (data[2] & 0x79)));
    assert(answer[3] == (0x80 | question.code) && answer[5] <= 1);
    assert(memcmp(answer + 4, (uint8_t[8]){0, answer[5], 0, has_record}, 8) == 0);
    auto_buffer struct buffer name = {0};
    size_t end = answer[5] ? spell_question(answer, &name) : HEADER_BYTES;
    assert(end <= size &&
           memcmp(answer + HEADER_BYTES, data + HEADER_BYTES, end - HEADER_BYTES) == 0);
    assert(length == end + (has_record ? RECORD_BYTES : 0) && length <= DNS_BYTES_MAX);
    if (question.code == DNS_OK)
        assert(name.length == strlen(question.host.text) && !question.host.is_address &&
               strcasecmp(buffer_text(&name), question.host.text) == 0);
    if (has_record)
        assert(memcmp(answer + end, "\xc0\x0c\0\1\0\1", 6) == 0 &&
               memcmp(answer + length - 4, address.bytes + IPV4_OFFSET, 4) == 0);
    assert(!dns_parse(&question, answer, length));
    return 0;
}
