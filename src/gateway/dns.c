#include "gateway/dns.h"

#include <string.h>

#include "gateway/cursor.h"

enum {
    HEADER_BYTES = 12,
    LABEL_BYTES_MAX = 63,
    CLASS_INTERNET = 1,
    FLAG_ANSWER = 0x8000,
    FLAG_OPERATION = 0x7800,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    TIME_TO_LIVE_SECONDS = 60,
};

/* A question has nothing before it to point at, so compression is refused as an overlong label. */
static enum dns_code read_name(struct cursor *message, struct host *host)
{
    char text[HOST_NAME_BYTES_MAX + 1];
    size_t length = 0;
    bool has_inner_dot = false;
    for (struct cursor label; (label = cursor_counted(message, 1)).left > 0;) {
        if (label.left > LABEL_BYTES_MAX || length + label.left + 1 > sizeof text)
            return DNS_MALFORMED;
        has_inner_dot |= memchr(label.at, '.', label.left) != NULL;
        memcpy(text + length, label.at, label.left);
        length += label.left;
        text[length++] = '.';
    }
    struct error ignored;
    return has_inner_dot || length == 0 || host_parse(host, text, length - 1, &ignored) < 0 ||
                   host->is_address
               ? DNS_NO_SUCH_NAME
               : DNS_OK;
}

bool dns_parse(struct dns_question *question, const uint8_t *message, size_t size)
{
    *question = (struct dns_question){.code = DNS_MALFORMED, .size = HEADER_BYTES};
    struct cursor cursor = {.at = message, .left = size};
    cursor_take(&cursor, 2); /* the id */
    uint64_t flags = cursor_number(&cursor, 2);
    uint64_t question_count = cursor_number(&cursor, 2);
    cursor_take(&cursor, 6); /* the counts of records, which are passed over */
    if (cursor.overran || (flags & FLAG_ANSWER))
        return false;
    if (flags & FLAG_OPERATION)
        question->code = DNS_NOT_IMPLEMENTED;
    if ((flags & FLAG_OPERATION) || question_count != 1)
        return true;
    enum dns_code code = read_name(&cursor, &question->host);
    question->type = (uint16_t)cursor_number(&cursor, 2);
    bool is_internet = cursor_number(&cursor, 2) == CLASS_INTERNET;
    if (code == DNS_MALFORMED || cursor.overran)
        return true;
    question->code = is_internet ? code : DNS_NOT_IMPLEMENTED;
    question->size = size - cursor.left;
    return true;
}

size_t dns_answer(uint8_t *message, const struct dns_question *question, enum dns_code code,
                  const struct address *ipv4)
{
    /* A pointer to the question's name, the type, the class, the time to live and the length. */
    static const uint8_t record[] = {
        0xc0, HEADER_BYTES, 0, DNS_TYPE_A, 0, CLASS_INTERNET, 0, 0, 0, TIME_TO_LIVE_SECONDS, 0, 4,
    };
    message[2] &= (FLAG_OPERATION | FLAG_RECURSION_DESIRED) >> 8;
    message[2] |= FLAG_ANSWER >> 8;
    message[3] = (uint8_t)(FLAG_RECURSION_AVAILABLE | code);
    memset(message + 4, 0, HEADER_BYTES - 4);
    message[5] = question->size > HEADER_BYTES;
    if (!ipv4)
        return question->size;
    message[7] = 1;
    memcpy(message + question->size, record, sizeof record);
    memcpy(message + question->size + sizeof record, ipv4->bytes + IPV4_OFFSET, 4);
    return question->size + sizeof record + 4;
}
