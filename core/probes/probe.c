#include "probes/probe.h"

#include "base/regex.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* The first four rows are our spellings, in the order of nb_probe_kind. The
 * rest are profile-bee's. */
static const struct {
    const char *prefix;
    enum nb_probe_kind kind;
} prefixes[] = {
    {"tracepoint:", NB_PROBE_TRACEPOINT},
    {"kprobe:", NB_PROBE_KERNEL},
    {"uprobe:", NB_PROBE_USER},
    {"uretprobe:", NB_PROBE_USER_RETURN},
    {"tp:", NB_PROBE_TRACEPOINT},
    {"t:", NB_PROBE_TRACEPOINT},
    {"k:", NB_PROBE_KERNEL},
    {"u:", NB_PROBE_USER},
    {"ur:", NB_PROBE_USER_RETURN},
};

const char *nb_probe_prefix(enum nb_probe_kind kind)
{
    return prefixes[kind].prefix;
}

/* Cuts the last ",KEY=VALUE" off the text until there is none. A path may have a comma too. */
static bool cut_settings(char *text, struct nb_probe *probe, struct nb_error *error)
{
    for (char *comma; (comma = strrchr(text, ',')) && strchr(comma, '=');) {
        char *value = comma + 1;
        const char *key = nb_text_trim(strsep(&value, "="));
        const char **field = strcasecmp(key, "weight") == 0 ? &probe->weight
                             : strcasecmp(key, "if") == 0   ? &probe->condition
                                                            : NULL;
        *comma = '\0';
        if (!field || *field || !*(*field = nb_text_trim(value)))
            return NB_FAIL(
                error,
                "',%.40s=' will not do; a probe takes one ,weight=FIELD and one ,if=FIELD>VALUE",
                key);
    }
    return true;
}

bool nb_probe_is_wide(const struct nb_probe *probe)
{
    return probe->form == NB_PROBE_REGEX ||
           (probe->form != NB_PROBE_LINE && strpbrk(probe->pattern, "*?["));
}

void nb_probe_label(const struct nb_probe *probe, char label[NB_PROBE_LABEL_SIZE])
{
    char bytes[2 * NB_PROBE_LABEL_SIZE];
    char place[16] = "";
    const char *slash = probe->form == NB_PROBE_REGEX ? "/" : "";
    if (probe->line || probe->offset)
        snprintf(place, sizeof(place), probe->line ? ":%u" : "+0x%x", probe->line + probe->offset);
    snprintf(bytes, sizeof(bytes), "%s%s%s%s%s%s%s%s%s%s%s", nb_probe_prefix(probe->kind),
             probe->library ? nb_text_basename(probe->library) : "", probe->library ? ":" : "",
             slash, probe->pattern, slash, place, probe->weight ? ",weight=" : "",
             probe->weight ? probe->weight : "", probe->condition ? ",if=" : "",
             probe->condition ? probe->condition : "");
    nb_text_clean_name(bytes, strlen(bytes), label, NB_PROBE_LABEL_SIZE);
}

/* Cuts off the end of the text if that is `separator` and a number, in decimal or with 0x. */
static bool cut_number(char *text, char separator, uint32_t *value)
{
    char *cut = strrchr(text, separator);
    if (!cut)
        return false;
    const bool is_hex = strncasecmp(cut + 1, "0x", 2) == 0;
    const char *digits = cut + (is_hex ? 3 : 1);
    uint64_t number;
    if (!nb_text_number(&digits, is_hex ? 16 : 10, &number) || *digits || number > INT32_MAX)
        return false;
    *cut = '\0';
    *value = (uint32_t)number;
    return true;
}

/* Returns the last colon that is not half of a "::"; or NULL. */
static char *last_single_colon(char *text)
{
    for (char *at = text + strlen(text); at-- > text;) {
        if (*at == ':' && at[1] != ':' && (at == text || at[-1] != ':'))
            return at;
    }
    return NULL;
}

/* Takes [LIBRARY:]PATTERN[+OFFSET], or [LIBRARY:]FILE:LINE. A kprobe has only the pattern and the
 * offset. */
static void parse_function(char *text, struct nb_probe *probe)
{
    const bool is_user = probe->kind >= NB_PROBE_USER;
    const bool has_line = is_user && cut_number(text, ':', &probe->line);
    if (!has_line)
        cut_number(text, '+', &probe->offset);
    const bool ends_in_slash = !has_line && nb_text_ends_with(text, "/");
    char *colon = !is_user ? NULL : ends_in_slash ? strstr(text, ":/") : last_single_colon(text);
    if (colon && (!ends_in_slash || colon[2] != '\0')) {
        *colon = '\0';
        probe->library = text;
        text = colon + 1;
    }
    probe->form = has_line                                     ? NB_PROBE_LINE
                  : ends_in_slash && text[0] == '/' && text[1] ? NB_PROBE_REGEX
                  : is_user && strstr(text, "::")              ? NB_PROBE_SCOPED
                                                               : NB_PROBE_GLOB;
    if (probe->form == NB_PROBE_REGEX) {
        text[strlen(text) - 1] = '\0';
        text++;
    }
    probe->pattern = text;
}

static bool check(const struct nb_probe *probe, struct nb_error *error)
{
    regex_t regex;
    if (!*probe->pattern || (probe->library && !*probe->library))
        return NB_FAIL(error,
                       "a name is missing; write tracepoint:CATEGORY:NAME, kprobe:FUNCTION or "
                       "uprobe:[LIBRARY:]FUNCTION");
    if (probe->kind == NB_PROBE_TRACEPOINT && nb_probe_has_fields(probe) && nb_probe_is_wide(probe))
        return NB_FAIL(
            error, "each tracepoint has its own fields; with weight= or if=, name one tracepoint");
    if (probe->kind == NB_PROBE_USER_RETURN && (probe->offset || probe->form == NB_PROBE_LINE))
        return NB_FAIL(error, "a return probe takes a whole function; give no offset and no line");
    if (probe->form == NB_PROBE_LINE && probe->line == 0)
        return NB_FAIL(error, "there is no line 0; lines count from 1");
    if (probe->form == NB_PROBE_SCOPED && !NB_WITH_DEMANGLING)
        return NB_FAIL(error, "this build cannot demangle; give the name as it was linked");
    if (probe->form != NB_PROBE_REGEX)
        return true;
    const bool is_valid = nb_regex_compile(probe->pattern, &regex, error);
    if (is_valid)
        regfree(&regex);
    return is_valid;
}

bool nb_probe_parse(char *text, enum nb_probe_kind kind, struct nb_probe *probe,
                    struct nb_error *error)
{
    static const char return_prefix[] = "ret:";
    *probe = (struct nb_probe){.kind = kind};
    if (!cut_settings(text, probe, error))
        return false;
    for (size_t i = 0; i < NB_COUNT(prefixes); i++) {
        const size_t length = strlen(prefixes[i].prefix);
        if (strncasecmp(text, prefixes[i].prefix, length) == 0 && text[length] != ':') {
            probe->kind = prefixes[i].kind;
            text += length;
            break;
        }
    }
    if (probe->kind >= NB_PROBE_USER &&
        strncasecmp(text, return_prefix, strlen(return_prefix)) == 0 &&
        text[strlen(return_prefix)] != ':') {
        probe->kind = NB_PROBE_USER_RETURN;
        text += strlen(return_prefix);
    }
    probe->pattern = text;
    if (probe->kind != NB_PROBE_TRACEPOINT)
        parse_function(text, probe);
    return check(probe, error);
}
