#include "probes/probe_fields.h"

#include "base/text.h"
#include "os/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define UNEQUAL (NB_BPF_LESS | NB_BPF_GREATER)

/* ---- Conditions ---- */

/* Those of two letters come first. */
static const struct comparison {
    const char *sign;
    enum nb_bpf_test test;
    uint32_t outcomes;
} comparisons[] = {
    {"==", NB_BPF_NUMBER, NB_BPF_EQUAL},
    {"!=", NB_BPF_NUMBER, UNEQUAL},
    {"<=", NB_BPF_NUMBER, NB_BPF_LESS | NB_BPF_EQUAL},
    {">=", NB_BPF_NUMBER, NB_BPF_GREATER | NB_BPF_EQUAL},
    {"!~", NB_BPF_PART, UNEQUAL},
    {"=", NB_BPF_NUMBER, NB_BPF_EQUAL},
    {"<", NB_BPF_NUMBER, NB_BPF_LESS},
    {">", NB_BPF_NUMBER, NB_BPF_GREATER},
    {"&", NB_BPF_BITS, NB_BPF_EQUAL},
    {"~", NB_BPF_PART, NB_BPF_EQUAL},
};

struct condition {
    char field[64];
    const struct comparison *comparison;
    const char *value;
};

static bool parse_condition(const char *text, struct condition *condition)
{
    const size_t length = strspn(text, NAME_LETTERS);
    const char *sign = text + length + strspn(text + length, " ");
    snprintf(condition->field, sizeof(condition->field), "%.*s", (int)length, text);
    for (const struct comparison *it = comparisons; it < comparisons + NB_COUNT(comparisons);
         it++) {
        if (strncmp(sign, it->sign, strlen(it->sign)) == 0) {
            condition->comparison = it;
            condition->value = sign + strlen(it->sign) + strspn(sign + strlen(it->sign), " ");
            return length > 0 && *condition->value;
        }
    }
    return false;
}

bool nb_condition_check(const char *condition, struct nb_error *error)
{
    return parse_condition(condition, &(struct condition){.value = NULL}) ||
           NB_FAIL(error,
                   "'%.60s' is not a condition; write a field, one of == != < <= > >= & ~ !~, and "
                   "a value",
                   condition);
}

/* ---- Fields ---- */

static uint32_t number_after(const char *line, const char *key)
{
    uint64_t number;
    const char *at = strstr(line, key);
    at = at ? at + strlen(key) : "";
    return nb_text_number(&at, 10, &number) ? (uint32_t)NB_MIN(number, UINT16_MAX) : 0;
}

/* A line reads "field:char rwbs[8]; offset:32; size:8; signed:0;". */
const char *nb_field_parse(char *line, struct nb_field *field)
{
    char *type = strstr(strsep(&line, ";"), "field:");
    char *name = type && line ? strrchr(type, ' ') : NULL;
    if (!name)
        return NULL;
    *name++ = '\0';
    char *bracket = strchr(name, '[');
    *field = (struct nb_field){number_after(line, "offset:"), number_after(line, "size:"),
                               number_after(line, "signed:") == 1, NB_FIELD_OTHER};
    if (bracket && strcmp(type, "field:char") == 0)
        field->kind = NB_FIELD_TEXT;
    else if (!bracket && !strstr(type, "_loc") && field->size >= 1 &&
             field->size <= sizeof(uint64_t))
        field->kind = NB_FIELD_NUMBER;
    if (bracket)
        *bracket = '\0';
    return name;
}

static bool find_in_format(const char *tracepoint, const struct nb_tracefs *tracefs,
                           const char *wanted, struct nb_field *field, struct nb_error *error)
{
    struct nb_lines lines;
    char known[160] = "";
    const char *name = NULL;
    const int category = (int)strcspn(tracepoint, ":");
    if (!nb_lines_open(&lines, "/proc/self/fd/%d/events/%.*s/%s/format", tracefs->root, category,
                       tracepoint, tracepoint + category + (tracepoint[category] != '\0')))
        return NB_FAIL(error, "cannot read the fields of %s: %s; check its name", tracepoint,
                       strerror(errno));
    for (char *line; !(name && strcmp(name, wanted) == 0) && (line = nb_lines_next(&lines));) {
        name = nb_field_parse(line, field);
        if (name && (strncmp(name, "common_", 7) == 0 || field->kind == NB_FIELD_OTHER))
            name = NULL; /* the kernel does not show the common fields to a program */
        else if (name)
            snprintf(known + strlen(known), sizeof(known) - strlen(known), " %s", name);
    }
    const bool is_found = name && strcmp(name, wanted) == 0;
    nb_lines_close(&lines);
    return is_found || NB_FAIL(error, "%s has no field %.40s that can be read; it has:%s",
                               tracepoint, wanted, known[0] ? known : " none");
}

struct lookup {
    const struct nb_probe *probe;
    const struct nb_tracefs *tracefs;
    const struct nb_bpf_registers *registers;
    struct nb_error *error;
};

static bool find_field(const struct lookup *lookup, const char *name, struct nb_field *field)
{
    static const char *const arguments[] = {"arg0", "arg1", "arg2"};
    const struct nb_bpf_registers *registers = lookup->registers;
    if (lookup->probe->kind == NB_PROBE_TRACEPOINT)
        return find_in_format(lookup->probe->pattern, lookup->tracefs, name, field, lookup->error);
    *field = (struct nb_field){registers->result, registers->word_size, true, NB_FIELD_NUMBER};
    if (lookup->probe->kind == NB_PROBE_USER_RETURN)
        return strcmp(name, "retval") == 0 ||
               NB_FAIL(lookup->error, "a function's return has no field %.40s; it has: retval",
                       name);
    for (size_t i = 0; i < NB_COUNT(arguments); i++) {
        field->offset = registers->arguments[i];
        if (strcmp(name, arguments[i]) == 0)
            return true;
    }
    return NB_FAIL(lookup->error, "a function has no field %.40s; it has: arg0 arg1 arg2", name);
}

static struct nb_bpf_field for_kernel(struct nb_field field)
{
    const uint64_t top_bit = UINT64_C(1)
                             << (8 * NB_MIN(NB_MAX(field.size, 1), sizeof(uint64_t)) - 1);
    return (struct nb_bpf_field){top_bit | (top_bit - 1), field.is_signed ? top_bit : 0,
                                 field.offset};
}

/* ---- The rule ---- */

static bool set_number(const struct condition *condition, struct nb_bpf_event_rule *rule,
                       struct nb_error *error)
{
    const bool is_negative = condition->value[0] == '-';
    const char *at = condition->value + is_negative;
    const bool is_hex = strncasecmp(at, "0x", 2) == 0;
    uint64_t number;
    at += is_hex ? 2 : 0;
    if (rule->test == NB_BPF_PART || !nb_text_number(&at, is_hex ? 16 : 10, &number) || *at != '\0')
        return NB_FAIL(error,
                       "%s is a number; compare it with one plain number, as in >4096 or &0x10",
                       condition->field);
    rule->operands[0] = is_negative ? -number : number;
    if (!rule->tested.sign)
        rule->operands[0] &= is_negative ? rule->tested.mask : UINT64_MAX;
    return true;
}

static bool set_text(const struct condition *condition, struct nb_bpf_event_rule *rule,
                     struct nb_error *error)
{
    const size_t length = strlen(condition->value);
    const bool is_part = rule->test == NB_BPF_PART;
    if (rule->test == NB_BPF_BITS || (rule->outcomes != NB_BPF_EQUAL && rule->outcomes != UNEQUAL))
        return NB_FAIL(error, "%s is text; compare it with ==, !=, ~ or !~", condition->field);
    if (strpbrk(condition->value, is_part ? "\"'*?" : "\"'"))
        return NB_FAIL(error, "'%.40s' will not do; write the text without quotes or wildcards",
                       condition->value);
    if (length > (is_part ? sizeof(uint64_t) : sizeof(rule->operands) - 1))
        return NB_FAIL(error, "'%.40s' is too long; ~ takes 8 bytes, and == takes 15",
                       condition->value);
    rule->test = is_part ? NB_BPF_PART : NB_BPF_TEXT;
    if (!is_part)
        memcpy(rule->operands, condition->value, length);
    for (size_t i = 0; is_part && i < length; i++) {
        rule->operands[0] = rule->operands[0] << 8 | (uint8_t)condition->value[i];
        rule->operands[1] = rule->operands[1] << 8 | UINT8_MAX;
    }
    return true;
}

bool nb_probe_rule(const struct nb_probe *probe, const struct nb_tracefs *tracefs,
                   const struct nb_bpf_registers *registers, struct nb_bpf_event_rule *rule,
                   struct nb_error *error)
{
    const struct lookup lookup = {probe, tracefs, registers, error};
    struct condition condition;
    struct nb_field field = {0};
    *rule = (struct nb_bpf_event_rule){0};
    if (probe->weight) {
        if (!find_field(&lookup, probe->weight, &field))
            return false;
        if (field.kind != NB_FIELD_NUMBER)
            return NB_FAIL(error, "%s is text; a weight must be a number", probe->weight);
        rule->weight = for_kernel(field);
    }
    if (!probe->condition || !parse_condition(probe->condition, &condition))
        return true;
    if (!find_field(&lookup, condition.field, &field))
        return false;
    rule->tested = for_kernel(field);
    rule->test = condition.comparison->test;
    rule->outcomes = condition.comparison->outcomes;
    return (field.kind == NB_FIELD_TEXT ? set_text : set_number)(&condition, rule, error);
}
