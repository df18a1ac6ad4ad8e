/*
 * Not getopt_long, which accepts any unique prefix of a name: a script that relied on one would
 * break when an option is added.
 */
#include "cli/options.h"

#include "cli/help.h"
#include "cli/output.h"

struct parser {
    struct command_line *line;
    char **next; /* the words not yet read */
};

struct found_option {
    const struct option_spec *spec; /* NULL if there is none */
    void *settings;
};

static struct error *answer(struct command_line *line, const struct text *text)
{
    line->finished = true;
    return output_to_fd(STDOUT_FILENO, text);
}

static struct error *apply_help(void *line, UNUSED const char *value)
{
    AUTO_TEXT struct text help = {0};
    help_write(&help, line);
    return answer(line, &help);
}

static struct error *apply_version(void *line, UNUSED const char *value)
{
    AUTO_TEXT struct text version = {0};
    text_add(&version, "stackdump " STACKDUMP_VERSION "\n");
    return answer(line, &version);
}

static const struct option_spec built_in_specs[] = {
    {"help", 'h', NULL, NULL, apply_help},
    {"version", 'V', NULL, NULL, apply_version},
    {0},
};

/* By name, or else by letter. */
static struct found_option find_option(struct command_line *line, const char *name, char letter)
{
    const struct option_group built_in = {NULL, built_in_specs, line};
    for (size_t i = 0; i <= line->group_count; i++) {
        const struct option_group *group = i < line->group_count ? &line->groups[i] : &built_in;
        for (const struct option_spec *spec = group->specs; spec->name; spec++)
            if ((name ? same_string(spec->name, name) : spec->letter == letter) &&
                group_offers(group, spec))
                return (struct found_option){spec, group->settings};
    }
    return (struct found_option){0};
}

/* `value` is what was attached to the option's own word, or NULL. */
static struct error *apply_option(struct parser *parser, struct found_option option,
                                  const char *spelling, const char *value)
{
    if (!option.spec)
        return error_new(ERROR_USAGE, "unknown option %s; --help lists the options", spelling);
    if (value && !option.spec->argument)
        return error_new(ERROR_USAGE, "%s takes no value; leave out \"=%s\"", spelling, value);
    if (!value && option.spec->argument) {
        if (!*parser->next)
            return error_new(ERROR_USAGE, "%s needs a value: %s %s", spelling, spelling,
                             option.spec->argument);
        value = *parser->next++;
    }

    void *place = (char *)option.settings + option.spec->offset;
    struct error *error = option.spec->choices ? parse_choice(value, option.spec->choices, place)
                                               : option.spec->set(place, value);
    if (!error || parser->line->finished)
        return error;
    AUTO_ERROR struct error *cause = error;
    return error_new(cause->kind, "%s: %s", spelling, cause->message);
}

static struct error *parse_long(struct parser *parser, const char *word)
{
    const char *equals = strchrnul(word, '=');
    AUTO_FREE(char) spelling = xasprintf("%.*s", (int)(equals - word), word);
    struct found_option option = find_option(parser->line, spelling + 2, 0);
    return apply_option(parser, option, spelling, *equals ? equals + 1 : NULL);
}

static struct error *parse_short(struct parser *parser, const char *word)
{
    for (const char *at = word + 1; *at && !parser->line->finished; at++) {
        struct found_option option = find_option(parser->line, NULL, *at);
        const char spelling[] = {'-', *at, '\0'};
        if (option.spec && option.spec->argument)
            return apply_option(parser, option, spelling, at[1] ? at + 1 : NULL);
        struct error *error = apply_option(parser, option, spelling, NULL);
        if (error)
            return error;
    }
    return NULL;
}

struct error *options_parse(struct command_line *line, int argc, char **argv)
{
    struct parser parser = {line, argv + (argc > 0)};
    line->operands = parser.next;
    line->operand_count = 0;
    for (bool options_ended = false; *parser.next && !line->finished;) {
        char *word = *parser.next++;
        struct error *error = NULL;
        if (options_ended || word[0] != '-' || !word[1]) {
            line->operands[line->operand_count++] = word;
            options_ended |= line->stop_at_operand;
        } else if (same_string(word, "--")) {
            options_ended = true;
        } else {
            error = word[1] == '-' ? parse_long(&parser, word) : parse_short(&parser, word);
        }
        if (error)
            return error;
    }
    line->operands[line->operand_count] = NULL;
    return NULL;
}
