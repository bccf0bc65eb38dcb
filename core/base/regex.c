#include "base/regex.h"

bool nb_regex_compile(const char *text, regex_t *pattern, struct nb_error *error)
{
    char cause[80];
    const int code = regcomp(pattern, text, REG_EXTENDED | REG_NOSUB);
    if (code == 0)
        return true;
    regerror(code, pattern, cause, sizeof(cause));
    return NB_FAIL(error, "'%.60s' will not do: %s; write a regular expression, as for grep -E",
                   text, cause);
}
