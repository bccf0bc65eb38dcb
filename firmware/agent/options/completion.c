/* Generates the completion script for bash from the table of options. */
#include "options/option.h"

static const char head[] =
    "# Completion for nanobee. This file is what nanobee --help=bash prints.\n"
    "# shellcheck shell=bash disable=SC2207\n"
    "_nanobee() {\n"
    "  local word=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]} words='' i\n"
    "  [[ $word != = ]] || word=''\n"
    "  [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}\n"
    "  COMPREPLY=()\n"
    "  for ((i = 1; i < COMP_CWORD; i++)); do\n"
    "    [[ ${COMP_WORDS[i]} == -- ]] || continue\n"
    "    ((i + 1 < COMP_CWORD)) || COMPREPLY=($(compgen -c -- \"$word\"))\n"
    "    return\n"
    "  done\n"
    "  case $option in\n";

static const char middle[] = "  store) words='list verify' ;;\n"
                             "  esac\n"
                             "  if [[ -z $words && ($word == -* || $COMP_CWORD == 1) ]]; then\n"
                             "    case ${COMP_WORDS[1]} in\n"
                             "    id) words=--help ;;\n";

static const char tail[] =
    "    esac\n"
    "    ((COMP_CWORD > 1)) || words+=' query symbolize incidents store diff status "
    "capture mark reload check id symbfile'\n"
    "  fi\n"
    "  COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n"
    "}\n"
    "complete -o default -F _nanobee nanobee\n";

static bool takes_path(const struct nb_option *option)
{
    return strcmp(option->placeholder, "FILE") == 0 || strcmp(option->placeholder, "DIR") == 0 ||
           strcmp(option->placeholder, "PATH") == 0;
}

/* Writes the case for one option's values. When the script offers no words, bash offers files. */
static void write_values(struct nb_writer *writer, const struct nb_option *option)
{
    const char *choices = option->kind == NB_OPTION_CHOICE    ? option->placeholder
                          : strcmp(option->name, "type") == 0 ? NB_QUERY_TYPE_CHOICES
                                                              : NULL;
    nb_writer_format(writer, "  --%s", option->name);
    if (option->letter)
        nb_writer_format(writer, " | -%c", option->letter);
    if (choices) {
        nb_writer_text(writer, ") words='");
        for (; *choices; choices++)
            nb_writer_put(writer, *choices == '|' ? " " : choices, 1);
        nb_writer_text(writer, "' ;;\n");
    } else if (strcmp(option->placeholder, "PID") == 0) {
        nb_writer_text(writer, ") words=$(cd /proc && echo [0-9]*) ;;\n");
    } else {
        nb_writer_text(writer, takes_path(option)
                                   ? ") return ;;\n"
                                   : ") compopt +o default 2>/dev/null; return 0 ;;\n");
    }
}

void nb_options_write_completion(struct nb_writer *writer)
{
    const struct nb_option *const end = nb_options + nb_option_count;
    nb_writer_text(writer, head);
    for (const struct nb_option *it = nb_options; it < end; it++) {
        if (it->kind > NB_OPTION_OPTIONAL)
            write_values(writer, it);
    }
    nb_writer_text(writer, middle);
    for (const struct nb_subcommand *subcommand = nb_subcommands;
         subcommand <= nb_subcommand_of(NB_ACTION_PROFILE); subcommand++) {
        nb_writer_format(writer, "    %s) words='", subcommand->name ? subcommand->name : "*");
        for (const struct nb_option *it = nb_options; it < end; it++) {
            if (subcommand->bit ? it->taken_by & subcommand->bit
                                : !(it->taken_by & NB_NOT_FOR_PROFILING))
                nb_writer_format(writer, " --%s", it->name);
        }
        nb_writer_text(writer, "' ;;\n");
    }
    nb_writer_text(writer, tail);
}
