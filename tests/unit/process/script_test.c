#include "process/script.h"
#include "unit.h"

/* The words are separated by spaces. */
static const char *script_in(const char *command)
{
    static char words[128];
    const size_t size = strlen(command) + 1;
    for (size_t i = 0; i < size; i++)
        words[i] = (char)(command[i] == ' ' ? 0 : command[i]);
    const char *script = nb_script_in(words, size);
    return script ? script : "(none)";
}

TEST(the_script_is_the_first_word_that_is_no_option_or_value)
{
    assert_string_equal(script_in("/usr/bin/python3.11 -u -X dev /opt/app/modem.py x"), "modem.py");
    assert_string_equal(script_in("python3 -Wignore -um http.server"), "http.server");
    assert_string_equal(script_in("/bin/sh -eo pipefail ./run start"), "run");
    assert_string_equal(script_in("perl -w -Mstrict -I lib -- report.pl"), "report.pl");
    assert_string_equal(script_in("node --max-old-space-size=64 server.js"), "server.js");
    assert_string_equal(script_in("node --perf-basic-prof --require a.js server.mjs"),
                        "server.mjs");
    assert_string_equal(script_in("node --perf-basic-prof /opt/server.js"), "server.js");
    assert_string_equal(script_in("bash --rcfile rc --norc -euo pipefail ./loop"), "loop");
}

TEST(code_and_doubtful_words_are_never_taken_for_a_script)
{
    const char *const commands[] = {"python3",
                                    "python3 -Ic secret",
                                    "sh -c secret",
                                    "perl -ne secret",
                                    "python3 - secret",
                                    "node --env-file .secrets b",
                                    "node --eval secret.js",
                                    "node --require",
                                    "python3 -m",
                                    "python3 -X",
                                    "shred secret",
                                    "awk secret"};
    for (size_t i = 0; i < NB_COUNT(commands); i++)
        assert_string_equal(script_in(commands[i]), "(none)");
}

RUN(T(the_script_is_the_first_word_that_is_no_option_or_value),
    T(code_and_doubtful_words_are_never_taken_for_a_script))
