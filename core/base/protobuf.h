/* Protobuf through nanopb, into a writer. Messages of a fixed shape are generated from proto/. The
 * functions here are for formats that are streamed a field at a time: pprof and symbfiles. */
#pragma once

#include "base/writer.h"

#include <pb_encode.h>

/* The stream fails after `limit_bytes`, or when the writer does. */
pb_ostream_t nb_protobuf_stream(struct nb_writer *writer, size_t limit_bytes);

/* Writes the fields of a message. It is called twice, the first time only to measure them. */
typedef void nb_protobuf_fields(pb_ostream_t *stream, const void *message);

void nb_protobuf_number(pb_ostream_t *stream, uint32_t field, uint64_t value);
void nb_protobuf_text(pb_ostream_t *stream, uint32_t field, const char *text);
void nb_protobuf_message(pb_ostream_t *stream, uint32_t field, nb_protobuf_fields *write,
                         const void *message);
