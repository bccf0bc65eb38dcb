/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the program that walks Python's stacks shares with the agent. */
#pragma once

#include <linux/types.h>

/* Byte offsets in CPython's structs, named STRUCT_FIELD, for one version and word size. */
struct nb_python_layout {
    __u16 minor, word_size;
    __u16 runtime_interpreters, runtime_main_thread, interpreters_main, interpreter_threads;
    __u16 thread_next, thread_frame;
    __u16 thread_id; /* the kernel's id from 3.11 on, and before that the pthread_t */
    __u16 cframe_frame, cframe_previous; /* in 3.11 and 3.12, `thread_frame` points to a cframe */
    __u16 frame_previous, frame_code, frame_instruction;
    /* From 3.12 on, each call of the evaluation loop starts with an entry frame, which runs no
     * function and lies on the C stack. Its owner is at least `entry_owner`. */
    __u16 frame_owner, entry_owner;
    __u16 object_type;
    __u16 code_name, code_path, code_first_line, code_lines, code_instructions;
    /* Before 3.11, a generator that passes on a throw() has no link to its caller. */
    __u16 code_flags, generator_flags;
    __u16 bytes_size, bytes_data;
    __u16 string_length, string_state, ascii_data, compact_data;
    __u16 kind_bit, compact_bit, ascii_bit; /* in a string's state */
    __u16 padding[2];
    __u16 is_free_threaded; /* not an offset: 1 for a build whose objects have another layout */
};

/* What the program needs to know about a process. */
struct nb_python_process {
    __u64 runtime, code_type;                /* the addresses of _PyRuntime and PyCode_Type */
    __u64 namespace_device, namespace_inode; /* of its pid namespace; 0 for the initial one */
    struct nb_python_layout layout;
};

#define NB_BPF_FRAME_LIMIT 128
#define NB_BPF_FRAME_MAGIC 0xfffffffe /* as NB_BPF_PAGE_MAGIC, for a frame */

enum nb_bpf_frame_status {
    NB_BPF_FRAME_INNER, /* its caller follows */
    NB_BPF_FRAME_ROOT,
    /* These two carry no frame. */
    NB_BPF_FRAMES_CUT,
    NB_BPF_NO_FRAMES,
};

/* An interpreter's frames follow their sample in the ring, leaf first, each in a record that starts
 * like this. */
struct nb_bpf_frame_head {
    __u32 padding; /* not sent: perf's length field takes its place */
    __u32 magic;
    __u32 index; /* from 0 in each sample, so that a lost record shows */
    __u32 status;
};

/* The most bytes of a string that are sent. A longer string keeps its end. */
#define NB_PYTHON_STRING_LIMIT 252

struct nb_python_string {
    __u8 size;  /* in bytes; a multiple of `width` */
    __u8 width; /* of a character: 1, 2 or 4 bytes; 0 if the string cannot be read */
    __u8 is_cut, padding;
};

struct nb_python_frame {
    /* If this is the outermost frame of a call of the evaluation loop: an address in that call's
     * native frame. Otherwise, and before 3.11, it is 0. */
    __u64 native_address;
    __u64 code; /* the address of the code object */

    /* These tell later whether the code object is still the same. Each is 0 if it could not be
     * read. */
    __u64 name_address, path_address, lines_address;
    __u64 lines_start[4]; /* the first bytes of the table of lines */
    __u32 first_line;

    __u32 instruction; /* f_lasti, or the low half of the instruction's address */
    struct nb_python_string name, path;
    __u8 text[2 * 256]; /* the name's bytes and then the path's; the rest is not sent */
};

_Static_assert(sizeof(struct nb_python_process) == 104, "the same on every architecture");
