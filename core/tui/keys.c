#include "tui/keys.h"

/* Returns the key for an escape sequence's number and final byte, or 0 for an unknown key. */
static unsigned key_of_sequence(uint8_t number, uint8_t last)
{
    static const uint16_t by_number[] = {
        [1] = NB_KEY_HOME,      [4] = NB_KEY_END,  [5] = NB_KEY_PAGE_UP,
        [6] = NB_KEY_PAGE_DOWN, [7] = NB_KEY_HOME, [8] = NB_KEY_END};
    switch (last) {
    case 'A':
    case 'B':
    case 'C':
    case 'D':
        return NB_KEY_UP + (unsigned)(last - 'A');
    case 'H':
        return NB_KEY_HOME;
    case 'F':
        return NB_KEY_END;
    case 'Z':
        return NB_KEY_BACK_TAB;
    case 'M':
        return NB_KEY_ENTER;
    default:
        return last == '~' && number < NB_COUNT(by_number) ? by_number[number] : 0;
    }
}

static void feed_plain(struct nb_keys *keys, uint8_t byte)
{
    bool is_lf_of_crlf = keys->state == NB_KEYS_AFTER_RETURN && byte == '\n';
    keys->state = byte == NB_KEY_ESCAPE ? NB_KEYS_AFTER_ESCAPE
                  : byte == '\r'        ? NB_KEYS_AFTER_RETURN
                                        : NB_KEYS_PLAIN;
    if (byte != NB_KEY_ESCAPE && byte != '\0' && !is_lf_of_crlf)
        keys->press(keys->context, byte == '\n'   ? NB_KEY_ENTER
                                   : byte == '\b' ? NB_KEY_ERASE
                                                  : byte);
}

static void feed_sequence(struct nb_keys *keys, uint8_t byte)
{
    bool is_digit = byte >= '0' && byte <= '9';
    keys->number_has_ended |= !is_digit;
    if (!keys->number_has_ended)
        keys->number = (uint8_t)NB_MIN(keys->number * 10 + (byte - '0'), UINT8_MAX);
    keys->is_function_key |= byte == '['; /* the Linux console's have a second bracket */
    if (byte < '@' || byte == '[')
        return;
    keys->state = NB_KEYS_PLAIN;
    unsigned key = key_of_sequence(keys->number, byte);
    if (key && !keys->is_function_key)
        keys->press(keys->context, key);
}

void nb_keys_feed(struct nb_keys *keys, const uint8_t *bytes, size_t size)
{
    for (const uint8_t *at = bytes; at < bytes + size; at++) {
        if (keys->state == NB_KEYS_AFTER_ESCAPE && (*at == '[' || *at == 'O')) {
            *keys = (struct nb_keys){keys->press, keys->context, .state = NB_KEYS_IN_SEQUENCE};
        } else if (keys->state == NB_KEYS_IN_SEQUENCE && *at >= ' ') {
            feed_sequence(keys, *at);
        } else {
            if (keys->state == NB_KEYS_AFTER_ESCAPE)
                nb_keys_time_out(keys);
            feed_plain(keys, *at);
        }
    }
}

void nb_keys_time_out(struct nb_keys *keys)
{
    if (keys->state == NB_KEYS_AFTER_ESCAPE)
        keys->press(keys->context, NB_KEY_ESCAPE);
    keys->state = NB_KEYS_PLAIN;
}
