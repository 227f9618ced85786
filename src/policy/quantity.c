#include "policy/quantity.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "policy/policy.h"

struct unit {
    const char *name; /* in lower case; any case is accepted */
    uint64_t steps;
};

static const struct unit no_units[] = {{0}};

static const struct unit size_units[] = {
    {"b", 1},     {"k", KIB},  {"kb", KIB},  {"ki", KIB}, {"kib", KIB}, {"m", MIB},
    {"mb", MIB},  {"mi", MIB}, {"mib", MIB}, {"g", GIB},  {"gb", GIB},  {"gi", GIB},
    {"gib", GIB}, {"t", TIB},  {"tb", TIB},  {"ti", TIB}, {"tib", TIB}, {0},
};

static const struct unit time_units[] = {
    {"ms", 1},
    {"s", SECOND_MS},
    {"sec", SECOND_MS},
    {"m", 60 * SECOND_MS},
    {"min", 60 * SECOND_MS},
    {"h", 3600 * SECOND_MS},
    {"d", DAY_MS},
    {0},
};

static const struct {
    const struct unit *units;
    const char *expected;
} dimensions[] = {
    [DIMENSION_COUNT] = {no_units, "a whole number"},
    [DIMENSION_MILLICORES] = {no_units, "a number of cores, such as 2 or 0.5"},
    [DIMENSION_BYTES] = {size_units, "a size, such as 64K, 256M or 1.5G"},
    [DIMENSION_MILLISECONDS] = {time_units, "a time, such as 500ms, 30s, 2m or 1h"},
};

/* Returns what follows the number, or NULL. strtod alone would also take hex, "inf" and "nan". */
static const char *read_decimal(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    size_t length = (size_t)(end - text);
    return length > 0 && length <= strspn(text, "0123456789.eE+-") ? end : NULL;
}

/* The steps in the unit that follows a number, or 0 if there is no such unit. */
static uint64_t read_unit(const struct quantity *quantity, const char *text)
{
    if (!text[0])
        return quantity->bare_unit;
    if (text[0] == ' ')
        text++;
    for (const struct unit *unit = dimensions[quantity->dimension].units; unit->name; unit++)
        if (strcasecmp(text, unit->name) == 0)
            return unit->steps;
    return 0;
}

static int refuse_form(const struct quantity *quantity, const char *text, struct error *error)
{
    if (strchr(text, ','))
        return refuse(error,
                      "'%.64s' has a comma; use a point for decimals, and no separator for "
                      "thousands",
                      text);
    return refuse(error, "'%.64s' is not %s, or none", text,
                  dimensions[quantity->dimension].expected);
}

static int check_range(const struct quantity *quantity, const char *text, double steps,
                       struct error *error)
{
    if (text[0] == '-')
        return refuse(error, "'%.64s' is negative; for no limit, say none", text);
    if (steps == 0 && quantity->least > 0)
        return refuse(error, "zero would let nothing run; for no limit, say none");
    if (steps < (double)quantity->least)
        return refuse(error, "'%.64s' is below the lowest value, %s", text,
                      quantity_phrase(quantity, quantity->least).text);
    if (steps > (double)quantity->most)
        return refuse(error, "'%.64s' is above the highest value, %s; for no limit, say none", text,
                      quantity_phrase(quantity, quantity->most).text);
    return 0;
}

int quantity_parse(const struct quantity *quantity, const char *text, uint64_t *value,
                   struct error *error)
{
    if (strcmp(text, "none") == 0) {
        *value = UNLIMITED;
        return 0;
    }
    double number;
    const char *rest = read_decimal(text, &number);
    uint64_t unit = rest ? read_unit(quantity, rest) : 0;
    if (unit == 0)
        return refuse_form(quantity, text, error);

    double steps = number * (double)unit;
    int status = check_range(quantity, text, steps, error);
    if (status < 0)
        return status;
    uint64_t rounded = (uint64_t)(steps + 0.5);
    if (quantity->dimension == DIMENSION_COUNT && (double)rounded != steps)
        return refuse_form(quantity, text, error);
    *value = rounded;
    return 0;
}

struct phrase quantity_phrase(const struct quantity *quantity, uint64_t value)
{
    if (value == UNLIMITED)
        return (struct phrase){"none"};
    if (quantity->dimension == DIMENSION_BYTES)
        return phrase_bytes(value);
    if (quantity->dimension == DIMENSION_MILLISECONDS)
        return phrase_milliseconds(value);
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.15g", (double)value / (double)quantity->bare_unit);
    return phrase;
}

/* JSON Schema's expressions have no flag for ignoring case. */
static void append_any_case(struct buffer *out, const char *name)
{
    for (; *name; name++)
        buffer_printf(out, "[%c%c]", *name, toupper((unsigned char)*name));
}

void quantity_append_pattern(struct buffer *out, const struct quantity *quantity)
{
    const struct unit *units = dimensions[quantity->dimension].units;
    buffer_append_text(out, "^(none|\\+?([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][-+]?[0-9]+)?");
    for (const struct unit *unit = units; unit->name; unit++) {
        buffer_append_text(out, unit == units ? "( ?(" : "|");
        append_any_case(out, unit->name);
    }
    buffer_append_text(out, units->name ? "))?)$" : ")$");
}
