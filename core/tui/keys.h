/* Decodes a terminal's input into keys, accepting every usual sequence for a key, since terminals
 * differ. The caller owns the decoder's state. */
#pragma once

#include "base/base.h"

/* Any key that is not listed here is reported as its byte. */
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
    NB_KEY_CLICK = 1 << 24, /* of the left button, plus the cell's row and column as below */
};

/* Rows and columns count from 0. The mouse's wheel is reported as NB_KEY_UP and NB_KEY_DOWN. */
#define NB_CLICK_LIMIT 4096

static inline unsigned nb_click_row(unsigned key)
{
    return key / NB_CLICK_LIMIT % NB_CLICK_LIMIT;
}

static inline unsigned nb_click_column(unsigned key)
{
    return key % NB_CLICK_LIMIT;
}

/* An escape byte counts as the Escape key if no other byte follows within this time. */
#define NB_ESCAPE_WAIT_MS 50

struct nb_keys {
    void (*press)(void *context, unsigned key);
    void *context;
    enum {
        NB_KEYS_PLAIN,
        NB_KEYS_AFTER_RETURN,
        NB_KEYS_AFTER_ESCAPE,
        NB_KEYS_IN_SEQUENCE,
        NB_KEYS_IN_OLD_MOUSE, /* three bytes follow, from a terminal that lacks SGR reports */
    } state;
    uint16_t numbers[3]; /* the first of the current escape sequence */
    uint8_t index;       /* of the number that is being read */
    bool is_csi;         /* the sequence began with a bracket, and not with an O */
    bool is_function_key, is_mouse;
};

void nb_keys_feed(struct nb_keys *keys, const uint8_t *bytes, size_t size);

/* True inside a sequence. Call nb_keys_time_out if no byte comes within NB_ESCAPE_WAIT_MS. */
static inline bool nb_keys_are_pending(const struct nb_keys *keys)
{
    return keys->state >= NB_KEYS_AFTER_ESCAPE;
}

void nb_keys_time_out(struct nb_keys *keys);
