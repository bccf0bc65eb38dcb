/* Helpers for request.c and dictionary.c. nanopb gets each string and repeated field from a
 * callback, whose argument is borrowed until the encoding ends. */
#pragma once

#include "otlp.pb.h"

#include <pb_encode.h>
#include <string.h>

typedef bool put_function(pb_ostream_t *stream, const pb_field_t *field, void *const *argument);

static inline pb_callback_t callback(put_function *put, const void *argument)
{
    return (pb_callback_t){.funcs.encode = put, .arg = (void *)argument};
}

static inline bool put_message(pb_ostream_t *stream, const pb_field_t *field, const void *message)
{
    return pb_encode_tag_for_field(stream, field) &&
           pb_encode_submessage(stream, field->submsg_desc, message);
}

static inline bool put_string(pb_ostream_t *stream, const pb_field_t *field, const char *text)
{
    return pb_encode_tag_for_field(stream, field) &&
           pb_encode_string(stream, (const pb_byte_t *)text, strlen(text));
}

static inline bool put_text(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    return put_string(stream, field, *argument);
}

struct nb_dictionary;

/* Returns the message for a dictionary that nb_dictionary_fill has filled. */
otlp_Dictionary nb_dictionary_message(const struct nb_dictionary *dictionary);
