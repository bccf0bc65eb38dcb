/* The symbfile format, as devfiler reads it: a zstd stream that holds the magic and then records. A
 * record is a varint size, a varint kind and a protobuf body. */
#pragma once

#define NB_SYMBFILE_MAGIC "symbfile"

enum nb_symbfile_record {
    NB_SYMBFILE_HEADER = 1,
    NB_SYMBFILE_RANGE,
    NB_SYMBFILE_RETURN_PAD,
    NB_SYMBFILE_STRINGS,
};

enum nb_range_field {
    NB_FIELD_START_DELTA = 1,
    NB_FIELD_LENGTH,
    NB_FIELD_FUNCTION,
    NB_FIELD_FILE,
    NB_FIELD_CALL_LINE,
    NB_FIELD_CALL_FILE,
    NB_FIELD_DEPTH,
    NB_FIELD_LINES,
    NB_FIELD_FUNCTION_INDEX,
    NB_FIELD_FILE_INDEX,
    NB_FIELD_CALL_FILE_INDEX,
    NB_FIELD_START,
};

enum nb_lines_field {
    NB_FIELD_OFFSETS = 1,
    NB_FIELD_NUMBERS,
};
