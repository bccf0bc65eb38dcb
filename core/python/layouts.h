/* The offsets in CPython's structs, for each version and word size that is known. */
#pragma once

#include "base/base.h"
#include "python_shared.h"

struct nb_python_version {
    struct nb_python_layout layout;
    /* For each offset that a binary states itself: where in _PyRuntime it does so. Otherwise 0. */
    struct nb_python_layout stated_at;
};

extern const struct nb_python_version nb_python_versions[];
extern const size_t nb_python_version_count;
