#include "review/lines.h"

#include <stdint.h>
#include <string.h>

#include "base/scope.h"

enum {
    DISTANCE_MAX = 4096,
    STEPS_PER_LINE = 64,
    STEPS_AT_LEAST = 1 << 25,
    PROBES_MAX = 64
};

int lines_split(struct lines *lines, const char *text, size_t size)
{
    const char *end = text + size;
    size_t count = size > 0 && end[-1] != '\n';
    for (const char *at = text; at < end && (at = memchr(at, '\n', (size_t)(end - at))); at++)
        count++;
    *lines =
        (struct lines){calloc(count + 1, sizeof(char *)), calloc(count + 1, sizeof(bool)), count};
    if (!lines->starts || !lines->changed)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        lines->starts[i] = text;
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        text = newline ? newline + 1 : end;
    }
    lines->starts[count] = end;
    return 0;
}

/* One distinct line. Equal lines get the same slot, so they compare as numbers. */
struct slot {
    const char *text;
    uint32_t size;
    bool on_side[2];
};

/* The lines of one side that the other has too. No others can match. */
struct side {
    struct lines *lines;
    uint32_t *kinds;
    uint32_t *places;
    long count;
};

struct search {
    struct side sides[2];
    long steps_left;
    long reach[2][2 * DISTANCE_MAX + 3]; /* forward and backward, by diagonal */
};

struct box {
    long x, x_end, y, y_end;
};

/* Lines that were made to collide share no slot, and so simply count as changed. */
static uint32_t find_slot(struct slot *slots, uint32_t capacity, const char *text, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (unsigned char)text[i]) * 0x100000001b3;
    uint32_t at = (uint32_t)(hash % capacity);
    for (int probes = 0; probes < PROBES_MAX; probes++, at = (at + 1) % capacity) {
        if (!slots[at].text)
            slots[at] = (struct slot){.text = text, .size = (uint32_t)size};
        if (slots[at].size == size && memcmp(slots[at].text, text, size) == 0)
            return at;
    }
    return capacity;
}

static int number_lines(struct side sides[2])
{
    uint32_t capacity = (uint32_t)(2 * (sides[0].lines->count + sides[1].lines->count) + 1);
    auto_free struct slot *slots = calloc(capacity + 1, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    for (int s = 0; s < 2; s++) {
        const struct lines *lines = sides[s].lines;
        for (size_t i = 0; i < lines->count; i++) {
            sides[s].kinds[i] = find_slot(slots, capacity, lines->starts[i], line_size(lines, i));
            slots[sides[s].kinds[i]].on_side[s] = sides[s].kinds[i] < capacity;
        }
    }
    for (int s = 0; s < 2; s++) {
        for (uint32_t i = 0; i < sides[s].lines->count; i++) {
            sides[s].lines->changed[i] = !slots[sides[s].kinds[i]].on_side[!s];
            if (sides[s].lines->changed[i])
                continue;
            sides[s].kinds[sides[s].count] = sides[s].kinds[i];
            sides[s].places[sides[s].count++] = i;
        }
    }
    return 0;
}

/* Goes one edit further along diagonal k, from the box's start or from its end, and then slides. */
static long advance(struct search *search, const struct box *box, bool backward, long d, long k)
{
    long *reach = search->reach[backward] + DISTANCE_MAX + 1;
    long x = k == -d || (k != d && reach[k - 1] < reach[k + 1]) ? reach[k + 1] : reach[k - 1] + 1;
    const uint32_t *a = search->sides[0].kinds;
    const uint32_t *b = search->sides[1].kinds;
    for (; x < box->x_end - box->x && x - k < box->y_end - box->y; x++, search->steps_left--)
        if (backward ? a[box->x_end - 1 - x] != b[box->y_end - 1 - (x - k)]
                     : a[box->x + x] != b[box->y + x - k])
            break;
    search->steps_left--;
    return reach[k] = x;
}

/* Finds where the paths from the two corners meet. If they do not in time, takes the best so far.
 */
static bool find_split(struct search *search, const struct box *box, long *split_x, long *split_y)
{
    long width = box->x_end - box->x;
    long height = box->y_end - box->y;
    long best = 0;
    search->reach[0][DISTANCE_MAX + 2] = search->reach[1][DISTANCE_MAX + 2] = 0;
    for (long d = 0; d <= DISTANCE_MAX && search->steps_left > 0; d++) {
        for (int backward = 0; backward < 2; backward++) {
            const long *other = search->reach[!backward] + DISTANCE_MAX + 1;
            long others_d = backward ? d : d - 1;
            for (long k = -d; k <= d; k += 2) {
                long x = advance(search, box, backward, d, k);
                long facing = width - height - k;
                if (x > width || x - k > height)
                    continue;
                bool meets = labs(facing) <= others_d && (facing + others_d) % 2 == 0 &&
                             x + other[facing] >= width;
                if (!meets && 2 * x - k <= best)
                    continue;
                best = 2 * x - k;
                *split_x = backward ? box->x_end - x : box->x + x;
                *split_y = backward ? box->y_end - (x - k) : box->y + x - k;
                if (meets)
                    return best > 0 && best < width + height;
            }
        }
    }
    return best > 0 && best < width + height;
}

static void mark_changed(struct side *side, long from, long to)
{
    for (; from < to; from++)
        side->lines->changed[side->places[from]] = true;
}

static void compare_box(struct search *search, struct box box)
{
    const uint32_t *a = search->sides[0].kinds;
    const uint32_t *b = search->sides[1].kinds;
    for (; box.x < box.x_end && box.y < box.y_end && a[box.x] == b[box.y]; box.y++)
        box.x++;
    for (; box.x < box.x_end && box.y < box.y_end && a[box.x_end - 1] == b[box.y_end - 1];
         box.y_end--)
        box.x_end--;
    long x = 0;
    long y = 0;
    if (box.x < box.x_end && box.y < box.y_end && find_split(search, &box, &x, &y)) {
        compare_box(search, (struct box){box.x, x, box.y, y});
        compare_box(search, (struct box){x, box.x_end, y, box.y_end});
        return;
    }
    mark_changed(&search->sides[0], box.x, box.x_end);
    mark_changed(&search->sides[1], box.y, box.y_end);
}

int lines_compare(struct lines *old, struct lines *new)
{
    size_t total = old->count + new->count;
    auto_free struct search *search = malloc(sizeof *search);
    auto_free uint32_t *numbers =
        total < INT32_MAX / 2 ? calloc(2 * total + 1, sizeof *numbers) : NULL;
    if (!search || !numbers)
        return -ENOMEM;
    search->sides[0] = (struct side){old, numbers, numbers + total, 0};
    search->sides[1] = (struct side){new, numbers + old->count, numbers + total + old->count, 0};
    search->steps_left = STEPS_AT_LEAST + STEPS_PER_LINE * (long)total;
    if (number_lines(search->sides) < 0)
        return -ENOMEM;
    compare_box(search, (struct box){0, search->sides[0].count, 0, search->sides[1].count});
    return 0;
}

void lines_free(struct lines *lines)
{
    free(lines->starts);
    free(lines->changed);
    *lines = (struct lines){0};
}
