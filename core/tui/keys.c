#include "tui/keys.h"

/* Returns the key for an escape sequence's number and final byte, or 0 for an unknown key. */
static unsigned key_of_sequence(uint16_t number, uint8_t last)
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

/* The numbers are the button, the column and the row. Other buttons and releases mean nothing. */
static void press_button(const struct nb_keys *keys)
{
    enum {
        LEFT = 0,
        WHEEL_UP = 64,
        WHEEL_DOWN = 65
    };
    const unsigned button = keys->numbers[0];
    const unsigned column = keys->numbers[1] - 1U;
    const unsigned row = keys->numbers[2] - 1U;
    if (button == WHEEL_UP || button == WHEEL_DOWN)
        keys->press(keys->context, button == WHEEL_UP ? NB_KEY_UP : NB_KEY_DOWN);
    else if (button == LEFT && row < NB_CLICK_LIMIT && column < NB_CLICK_LIMIT)
        keys->press(keys->context, NB_KEY_CLICK + row * NB_CLICK_LIMIT + column);
}

static void feed_old_mouse(struct nb_keys *keys, uint8_t byte)
{
    keys->numbers[keys->index++] = (uint16_t)(byte - ' ');
    if (keys->index < NB_COUNT(keys->numbers))
        return;
    keys->state = NB_KEYS_PLAIN;
    press_button(keys);
}

static void feed_sequence(struct nb_keys *keys, uint8_t byte)
{
    if (byte >= '0' && byte <= '9' && keys->index < NB_COUNT(keys->numbers)) {
        uint16_t *number = &keys->numbers[keys->index];
        *number = (uint16_t)NB_MIN(*number * 10 + (byte - '0'), UINT16_MAX);
    }
    keys->index += byte == ';' && keys->index < NB_COUNT(keys->numbers);
    keys->is_mouse |= byte == '<';
    keys->is_function_key |= byte == '['; /* the Linux console's have a second bracket */
    if (byte < '@' || byte == '[')
        return;
    keys->state = NB_KEYS_PLAIN;
    const unsigned key = key_of_sequence(keys->numbers[0], byte);
    if (byte == 'M' && keys->is_mouse) {
        press_button(keys);
    } else if (byte == 'M' && keys->is_csi) {
        keys->state = NB_KEYS_IN_OLD_MOUSE;
        keys->index = 0;
    } else if (key && !keys->is_function_key && !keys->is_mouse) {
        keys->press(keys->context, key);
    }
}

void nb_keys_feed(struct nb_keys *keys, const uint8_t *bytes, size_t size)
{
    for (const uint8_t *at = bytes; at < bytes + size; at++) {
        if (keys->state == NB_KEYS_AFTER_ESCAPE && (*at == '[' || *at == 'O')) {
            *keys = (struct nb_keys){keys->press, keys->context, .state = NB_KEYS_IN_SEQUENCE,
                                     .is_csi = *at == '['};
        } else if (keys->state == NB_KEYS_IN_SEQUENCE && *at >= ' ') {
            feed_sequence(keys, *at);
        } else if (keys->state == NB_KEYS_IN_OLD_MOUSE && *at >= ' ') {
            feed_old_mouse(keys, *at);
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
