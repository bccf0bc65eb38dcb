#include "process/script.h"

#include "base/text.h"
#include "os/procfs.h"

#include <string.h>

/* The letters are those of each interpreter's short options. */
static const struct interpreter {
    const char *name;       /* the program's name, which a version may follow */
    const char *with_code;  /* the code is given inline or on stdin: no script */
    const char *with_value; /* the value is the rest of the word, or else the next word */
    const char *with_rest;  /* the value is the rest of the word, which may be empty */
} interpreters[] = {
    {"python", "c", "WXm", ""}, {"sh", "cs", "o", ""},
    {"bash", "cs", "oO", ""},   {"dash", "cs", "o", ""},
    {"ash", "cs", "o", ""},     {"lua", "e", "l", ""},
    {"luajit", "e", "lj", "O"}, {"perl", "eE", "I", "CDFMVdimx"},
    {"node", "ep", "Cr", ""},
};

static const struct interpreter *interpreter_named(const char *program)
{
    for (const struct interpreter *it = interpreters; it < interpreters + NB_COUNT(interpreters);
         it++) {
        const size_t length = strlen(it->name);
        if (strncmp(program, it->name, length) == 0 &&
            program[length + strspn(program + length, "0123456789.")] == '\0')
            return it;
    }
    return NULL;
}

bool nb_may_run_script(const char *program)
{
    return interpreter_named(program) || strcmp(program, "busybox") == 0;
}

static const char *next_word(const char *word)
{
    return word + strlen(word) + 1;
}

/* For a long option whose value may be the next word, returns a short option that is read alike;
 * otherwise "". Node has too many to list, so only those are here whose value may look like a
 * script. */
static const char *as_short_option(const char *word)
{
    static const char *const options[][2] = {{"--check-hash-based-pycs", "X"},
                                             {"--init-file", "o"},
                                             {"--rcfile", "o"},
                                             {"--eval", "e"},
                                             {"--print", "p"},
                                             {"--require", "r"},
                                             {"--import", "r"},
                                             {"--loader", "r"},
                                             {"--experimental-loader", "r"},
                                             {"--watch-path", "r"},
                                             {"--test-reporter", "r"}};
    for (size_t i = 0; i < NB_COUNT(options); i++) {
        if (strcmp(word, options[i][0]) == 0)
            return options[i][1];
    }
    return "";
}

/* In a word of options, the first letter that takes code or a value; or the terminator. */
static const char *last_option(const struct interpreter *interpreter, const char *word)
{
    const char *letter = word[1] == '-' ? as_short_option(word) : word + 1;
    while (*letter && !strchr(interpreter->with_code, *letter) &&
           !strchr(interpreter->with_value, *letter) && !strchr(interpreter->with_rest, *letter))
        letter++;
    return letter;
}

static bool is_named_like_node_script(const char *word)
{
    static const char *const endings[] = {".js", ".cjs", ".mjs", ".ts", ".cts", ".mts"};
    for (size_t i = 0; i < NB_COUNT(endings); i++) {
        if (nb_text_ends_with(word, endings[i]))
            return true;
    }
    return false;
}

/* After a long option, a word of Node's may be that option's value. */
static bool is_script(const struct interpreter *interpreter, const char *previous, const char *word)
{
    const bool may_be_value = strcmp(interpreter->name, "node") == 0 &&
                              strncmp(previous, "--", 2) == 0 && previous[2] &&
                              !strchr(previous, '=');
    return may_be_value ? is_named_like_node_script(word) : word[0] != '\0';
}

const char *nb_script_in(const char *words, size_t size)
{
    const struct interpreter *interpreter = interpreter_named(nb_text_basename(words));
    const char *end = words + size;
    for (const char *previous = words, *word = next_word(words); interpreter && word < end;
         previous = word, word = next_word(word)) {
        if (word[0] != '-')
            return is_script(interpreter, previous, word) ? nb_text_basename(word) : NULL;
        if (word[1] == '\0') /* the code is on stdin */
            return NULL;
        const char *letter = last_option(interpreter, word);
        if (!*letter)
            continue;
        const char *value = letter[1] ? letter + 1 : next_word(word);
        if (strchr(interpreter->with_code, *letter) || value >= end)
            return NULL;
        if (*letter == 'm' && strcmp(interpreter->name, "python") == 0)
            return value;
        if (strchr(interpreter->with_value, *letter) && !letter[1])
            word = value;
    }
    return NULL;
}

void nb_script_read(uint32_t pid, char *name, size_t capacity)
{
    char words[512];
    const size_t size = nb_procfs_command_line(pid, words, sizeof(words));
    const char *script = size > 0 ? nb_script_in(words, size) : NULL;
    nb_text_clean(script ? script : "", script ? strlen(script) : 0, name, capacity);
}
