#include "net/backoff.h"

#include "base/log.h"
#include "os/clock.h"

#include <string.h>

#define FIRST_PAUSE_NS (500 * NB_NS_PER_MS)
#define LONGEST_PAUSE_NS (30 * NB_NS_PER_S)
#define LONGEST_SERVER_DELAY_NS (3600 * NB_NS_PER_S)

/* A match of this many bytes of a secret is redacted, since a server may quote only a part. */
#define SECRET_MATCH_SIZE 8

static void redact(char *text, const char *secret)
{
    size_t length = strlen(secret);
    size_t size = NB_MIN(length, SECRET_MATCH_SIZE);
    for (char *at = text; size > 2 && strnlen(at, size) == size; at++) {
        const char *found = memmem(secret, length, at, size);
        for (; found && *found && *found == *at; found++)
            *at++ = '*';
        at -= found != NULL;
    }
}

/* Redacts each header's value, and its last word alone, such as the token after "Bearer". */
static void redact_secrets(const struct nb_backoff *backoff, char *text)
{
    for (const char *const *field = backoff->headers; text && field && field[0]; field += 2) {
        const char *last_word = field[1] ? strrchr(field[1], ' ') : NULL;
        if (last_word)
            redact(text, last_word + 1);
        if (field[1])
            redact(text, field[1]);
    }
}

/* Compares up to the first colon. The server's own text follows it, and may differ every time. */
static bool is_same_cause(const char *a, const char *b)
{
    size_t length = strcspn(a, ":");
    return length == strcspn(b, ":") && memcmp(a, b, length) == 0;
}

void nb_backoff_log_failure(struct nb_backoff *backoff, const struct nb_error *error,
                            bool is_refusal)
{
    if (backoff->last.message[0] &&
        (!is_refusal || is_same_cause(backoff->last.message, error->message)))
        return;
    backoff->last = *error;
    redact_secrets(backoff, strchr(backoff->last.message, ':'));
    nb_log("cannot %s %s: %s", backoff->verb, backoff->address, backoff->last.message);
}

void nb_backoff_log_warning(const struct nb_backoff *backoff, const char *warning)
{
    struct nb_error copy;
    nb_error_set(&copy, "%s", warning);
    redact_secrets(backoff, copy.message);
    nb_log("%s warns: %s", backoff->address, copy.message);
}

static uint64_t jitter(uint64_t whole, uint32_t random)
{
    return whole / 65536 * (random >> 16);
}

/* The jitter keeps devices that lost a server together from all coming back together. */
void nb_backoff_start(struct nb_backoff *backoff, uint64_t now_ns, uint64_t delay_ns,
                      uint32_t random)
{
    uint64_t pause_ns = NB_MIN(FIRST_PAUSE_NS << NB_MIN(backoff->failures, 16), LONGEST_PAUSE_NS);
    backoff->failures++;
    backoff->is_server_delay = delay_ns != NB_NEVER;
    delay_ns = backoff->is_server_delay ? NB_MIN(delay_ns, LONGEST_SERVER_DELAY_NS) : 0;
    backoff->retry_ns = now_ns + NB_MAX(pause_ns / 2 + jitter(pause_ns / 2, random),
                                        delay_ns + jitter(delay_ns / 4, random));
}

void nb_backoff_reset(struct nb_backoff *backoff, bool has_recovered)
{
    backoff->failures = 0;
    backoff->retry_ns = 0;
    backoff->is_server_delay = false;
    if (has_recovered && backoff->last.message[0]) {
        nb_log("%s %s now works", backoff->verb_ing, backoff->address);
        backoff->last.message[0] = '\0';
    }
}

void nb_backoff_retry_now(struct nb_backoff *backoff)
{
    if (!backoff->is_server_delay)
        backoff->retry_ns = 0;
}
