#include "symbols/demangle.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

#if NB_WITH_DEMANGLING

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares one that clashes with the C library's */
#include <libiberty/demangle.h>

/* The C++ demangler refuses anything longer. It stops before the parameters, so a long name that
 * is cut to this length usually still works. */
#define LONGEST_CXX_INPUT 1024

/* Back-references let a short input ask for endless output. */
#define MOST_OUTPUT (64 * NB_KIB)

struct job {
    struct nb_guard *guard;
    const char *mangled;
    char *name;
    size_t capacity;
    size_t produced;
    bool succeeded;
};

static void append(const char *text, size_t size, void *context)
{
    struct job *job = context;
    if (job->produced < job->capacity)
        memcpy(job->name + job->produced, text, NB_MIN(size, job->capacity - job->produced));
    job->produced += size;
    if (job->produced > MOST_OUTPUT)
        nb_guard_abandon(job->guard);
}

static void demangle(void *context)
{
    struct job *job = context;
    /* Rust goes first: its legacy names are valid C++ ones too. */
    job->succeeded = rust_demangle_callback(job->mangled, DMGL_NO_OPTS, append, job);
    if (job->succeeded || job->mangled[1] != 'Z')
        return;

    char input[LONGEST_CXX_INPUT + 1];
    snprintf(input, sizeof(input), "%s", job->mangled);
    job->produced = 0;
    job->succeeded = cplus_demangle_v3_callback(input, DMGL_NO_OPTS, append, job);
}

bool nb_demangle(struct nb_guard *guard, const char *mangled, char *name, size_t capacity)
{
    struct job job = {guard, mangled, name, capacity - 1, 0, false};
    if (mangled[0] != '_' || (mangled[1] != 'Z' && mangled[1] != 'R'))
        return false;
    if (!nb_guard_run(guard, demangle, &job) || !job.succeeded)
        return false;
    name[NB_MIN(job.produced, job.capacity)] = '\0';
    return job.produced > 0;
}

#else

bool nb_demangle(struct nb_guard *guard, const char *mangled, char *name, size_t capacity)
{
    (void)guard, (void)mangled, (void)name, (void)capacity;
    return false;
}

#endif

void nb_readable_name(struct nb_guard *guard, const char *linked, char name[NB_NAME_SIZE])
{
    char demangled[NB_NAME_SIZE + 1]; /* one more than fits, so that a cut shows */
    const char *bytes =
        nb_demangle(guard, linked, demangled, sizeof(demangled)) ? demangled : linked;
    nb_text_clean(bytes, strlen(bytes), name, NB_NAME_SIZE);
}
