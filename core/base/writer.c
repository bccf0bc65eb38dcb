#include "base/writer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

bool nb_writer_flush(struct nb_writer *writer)
{
    if (writer->drain && writer->size > 0) {
        writer->failed =
            writer->failed || !writer->drain(writer->context, writer->bytes, writer->size);
        writer->drained += writer->size;
        writer->size = 0;
    }
    return !writer->failed;
}

size_t nb_writer_make_room(struct nb_writer *writer)
{
    if (writer->size == writer->capacity)
        nb_writer_flush(writer);
    writer->failed |= writer->size == writer->capacity;
    return writer->failed ? 0 : writer->capacity - writer->size;
}

void nb_writer_put(struct nb_writer *writer, const void *bytes, size_t size)
{
    for (size_t done = 0, room; done < size && (room = nb_writer_make_room(writer)) > 0;) {
        const size_t part = NB_MIN(size - done, room);
        memmove(writer->bytes + writer->size, (const uint8_t *)bytes + done, part);
        writer->size += part;
        done += part;
    }
}

void nb_writer_text(struct nb_writer *writer, const char *text)
{
    nb_writer_put(writer, text, strlen(text));
}

void nb_writer_string(struct nb_writer *writer, const char *text)
{
    nb_writer_put(writer, text, strlen(text) + 1);
}

void nb_writer_format(struct nb_writer *writer, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    assert(length >= 0 && (size_t)length < sizeof(text));
    nb_writer_put(writer, text, (size_t)length);
}

void nb_writer_le(struct nb_writer *writer, uint64_t number, size_t size)
{
    for (; size > 0 && nb_writer_make_room(writer) > 0; size--, number >>= 8)
        writer->bytes[writer->size++] = (uint8_t)number;
}

void nb_writer_uleb(struct nb_writer *writer, uint64_t number)
{
    do {
        if (writer->size == writer->capacity && nb_writer_make_room(writer) == 0)
            return;
        writer->bytes[writer->size++] = (uint8_t)(number | (number >= 0x80 ? 0x80 : 0));
    } while (number >>= 7);
}
