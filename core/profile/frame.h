/* A frame as the collector records it: a place in a file or in the kernel, not yet named. */
#pragma once

#include "base/base.h"

#define NB_USER_FRAME_LIMIT 256
#define NB_KERNEL_FRAME_LIMIT 127
/* Kernel frames and their mark, and native user frames. An interpreter's frames share this room. */
#define NB_STACK_LIMIT (NB_KERNEL_FRAME_LIMIT + 1 + NB_USER_FRAME_LIMIT)
/* With room for a [truncated] mark at the root, and the frames that group stacks. */
#define NB_FRAME_LIMIT (NB_STACK_LIMIT + 5)

/* The longest name, in bytes with its terminator. A longer name is cut by nb_text_clean_name. */
#define NB_NAME_SIZE 512

enum nb_frame_kind {
    NB_FRAME_ELF,    /* `address` is an ELF virtual address in `file` */
    NB_FRAME_OPAQUE, /* `address` is an offset in `file`, which could not be read as ELF */
    NB_FRAME_JIT,    /* `address` is in the process's memory, and `file` is its perf map */
    NB_FRAME_KERNEL,
    NB_FRAME_PYTHON, /* `address` has the ids of two of the window's strings; see
                        nb_window_name_frame */
    NB_FRAME_EVENT,  /* the root of one --event's stacks, named likewise */
    /* The rest are marks, with no address. */
    NB_FRAME_ANONYMOUS, /* code that no file backs, as a JIT makes */
    NB_FRAME_PROBE,     /* the page on which the kernel runs what a uprobe has replaced */
    NB_FRAME_UNKNOWN,   /* code in no mapping that we know of */
    NB_FRAME_TRUNCATED, /* the callers are missing */
    NB_FRAME_DROPPED,   /* there was no room to keep the stack */
};

/* This struct is used as a table's key, so it has no padding. */
struct nb_frame {
    uint64_t address;         /* in a caller's frame, the address of the call's last byte */
    uint32_t function_offset; /* from its function's start; 0 if the unwind data does not say. For
                                 Python, the line */
    uint16_t file;            /* an id in the table of executables */
    uint8_t kind;
    bool is_whole_function; /* it stands for any address in its function, and has the last */
};

static inline bool nb_frame_equals(const struct nb_frame *a, const struct nb_frame *b)
{
    return a->address == b->address && a->function_offset == b->function_offset &&
           a->file == b->file && a->kind == b->kind && a->is_whole_function == b->is_whole_function;
}

static inline bool nb_frame_has_name(const struct nb_frame *frame)
{
    return frame->kind == NB_FRAME_PYTHON || frame->kind == NB_FRAME_EVENT;
}

static inline struct nb_frame nb_frame_mark(enum nb_frame_kind kind)
{
    return (struct nb_frame){.kind = kind};
}

/* Returns a mark's name, such as "[truncated]"; or NULL for a kind that has an address. */
static inline const char *nb_frame_mark_name(enum nb_frame_kind kind)
{
    static const char *const names[] = {
        [NB_FRAME_ANONYMOUS] = "[anonymous]", [NB_FRAME_PROBE] = "[uprobes]",
        [NB_FRAME_UNKNOWN] = "[unknown]",     [NB_FRAME_TRUNCATED] = "[truncated]",
        [NB_FRAME_DROPPED] = "[dropped]",
    };
    return names[kind];
}
