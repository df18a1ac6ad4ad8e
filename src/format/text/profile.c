#include "format/text/profile.h"

#include "format/profile_lines.h"
#include "report/describe.h"

#define MOST_PROFILES 4
#define INDENT 2
#define SHARE_COLUMNS 4

struct ranked {
    uint64_t idleness;
    const struct report_process *process;
};

static int64_t active_time(const struct profile *profile)
{
    int64_t time = 0;
    for (size_t i = 0; i < profile->place_count; i++)
        time += profile->places[i].is_running ? profile->places[i].time : 0;
    for (size_t i = 0; i < profile->stall_count; i++)
        time += profile->stalls[i].duration;
    return time;
}

static void print_profile(struct printer *printer, const struct report_process *process,
                          bool with_name)
{
    struct profile_lines lines = {0};
    describe_profile(&lines, process, with_name);
    VECTOR_EACH (line, &lines.list) {
        size_t indent = (size_t)line->depth * INDENT;
        if (!*line->share) {
            print_line(printer, line->depth ? STYLE_PLAIN : STYLE_HEADING, line->words, indent);
            continue;
        }
        print_spaces(printer, indent + SHARE_COLUMNS - MIN(strlen(line->share), SHARE_COLUMNS));
        text_printf(printer->out, "%s  ", line->share);
        indent += SHARE_COLUMNS + INDENT;
        print_wrapped(printer, STYLE_PLAIN, line->words, indent, indent + INDENT);
        text_add_char(printer->out, '\n');
    }
    text_add_char(printer->out, '\n');
    profile_lines_free(&lines);
}

void print_profiles(struct printer *printer, const struct process_list *processes)
{
    AUTO_VECTOR(struct ranked) ranked = {0};
    VECTOR_EACH (process, &processes->list)
        if ((*process)->profile)
            vector_push(&ranked,
                        (struct ranked){~(uint64_t)active_time((*process)->profile), *process});
    vector_sort_by(&ranked, .idleness);
    for (size_t i = 0; i < MIN(ranked.count, MOST_PROFILES); i++)
        print_profile(printer, ranked.items[i].process, processes->list.count > 1);
    if (ranked.count <= MOST_PROFILES)
        return;
    AUTO_TEXT struct text line = {0};
    describe_count(&line, ranked.count - MOST_PROFILES, "more process was", "more processes were");
    text_add(&line, " less active; -f json and -f folded have all profiles");
    print_line(printer, STYLE_FAINT, line.bytes, 0);
    text_add_char(printer->out, '\n');
}
