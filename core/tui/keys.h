/* From a terminal's bytes to keys. Terminals differ, so every usual spelling of a key is taken. */
#pragma once

#include "base/base.h"

/* Any other key is its byte. */
enum nb_key {
    NB_KEY_INTERRUPT = 3,
    NB_KEY_TAB = '\t',
    NB_KEY_REDRAW = '\f',
    NB_KEY_ENTER = '\r',
    NB_KEY_ERASE_LINE = 0x15,
    NB_KEY_SUSPEND = 0x1a,
    NB_KEY_ESCAPE = 0x1b,
    NB_KEY_ERASE = 0x7f,
    NB_KEY_UP = 256,
    NB_KEY_DOWN,
    NB_KEY_RIGHT,
    NB_KEY_LEFT,
    NB_KEY_HOME,
    NB_KEY_END,
    NB_KEY_PAGE_UP,
    NB_KEY_PAGE_DOWN,
    NB_KEY_BACK_TAB,
};

/* The Escape key is only known from the silence after it. */
#define NB_ESCAPE_WAIT_MS 50

struct nb_keys {
    void (*press)(void *context, unsigned key);
    void *context;
    enum {
        NB_KEYS_PLAIN,
        NB_KEYS_AFTER_RETURN,
        NB_KEYS_AFTER_ESCAPE,
        NB_KEYS_IN_SEQUENCE,
    } state;
    uint8_t number; /* a sequence's first */
    bool number_has_ended, is_function_key;
};

void nb_keys_take(struct nb_keys *keys, const uint8_t *bytes, size_t size);

/* If so, call nb_keys_time_out unless more comes within NB_ESCAPE_WAIT_MS. */
static inline bool nb_keys_are_pending(const struct nb_keys *keys)
{
    return keys->state >= NB_KEYS_AFTER_ESCAPE;
}

void nb_keys_time_out(struct nb_keys *keys);
