#include "runtimes/bash/calls.h"

#include "base/text.h"

#include <limits.h>

#define DEEPEST_COMMAND 10000

struct strings {
    VECTOR(const char *) list;
};

static bool read_array(const struct remote *remote, const struct bash_build *build,
                       const char *name, struct arena *arena, struct strings *strings)
{
    uint64_t head =
        REMOTE_CHAIN(remote, bash_variable(remote, build, name), VARIABLE_VALUE, ARRAY_HEAD);
    for (uint64_t at = remote_get(remote, head, ELEMENT_NEXT); at != head;
         at = remote_get(remote, at, ELEMENT_NEXT)) {
        char text[PATH_MAX];
        if (strings->list.count == MAX_SCRIPT_CALLS ||
            remote_get(remote, at, ELEMENT_INDEX) != strings->list.count ||
            !memory_read_string(remote->memory, remote_get(remote, at, ELEMENT_TEXT), text,
                                sizeof(text)))
            return false;
        vector_push(&strings->list, arena_strdup(arena, text));
    }
    return true;
}

/* Of the first simple part of a command; or 0. */
static unsigned line_of(const struct remote *remote, uint64_t command)
{
    uint64_t kind;
    for (int depth = 0;
         depth < DEEPEST_COMMAND && remote_read(remote, command, COMMAND_KIND, &kind); depth++) {
        enum bash_field row = IS_SIMPLE;
        while (row < BASH_FIELD_COUNT && remote_constant(remote, row) != kind)
            row += 2;
        if (row == BASH_FIELD_COUNT)
            break;
        command = remote_get(remote, remote_get(remote, command, COMMAND_PARTS), row + 1);
        if (row < IS_IF)
            return command <= INT_MAX ? (unsigned)command : 0;
    }
    return 0;
}

/* By the time that bash waits for a child, it has put line_number back to what it was before. */
static void place_innermost(const struct remote *remote, const struct bash_build *build,
                            struct script_frame *shown)
{
    unsigned line = 0;
    for (size_t i = 0; !line && i < MOST_BASH_DATA && build->line_data[i]; i++) {
        uint64_t command = remote_word(remote, build->line_data[i]);
        // The global offset table may stand between, where the variable is exported.
        if (module_holds(build->loop.module, command))
            command = remote_word(remote, command);
        line = line_of(remote, command);
    }
    shown->frame.name.line = line ?: (uint32_t)remote_word(remote, build->line);
    shown->is_inferred = !line;
}

void bash_read_calls(const struct remote *remote, const struct bash_build *build,
                     struct arena *names, struct script_stack *stack)
{
    AUTO_OWNER(struct strings, list) functions = {0}, files = {0}, lines = {0};
    // The three change one after the other. A script may unset the first.
    stack->is_broken = !read_array(remote, build, "FUNCNAME", names, &functions) ||
                       !read_array(remote, build, "BASH_SOURCE", names, &files) ||
                       !read_array(remote, build, "BASH_LINENO", names, &lines) ||
                       files.list.count != lines.list.count ||
                       (functions.list.count && functions.list.count != files.list.count);
    size_t count = files.list.count;
    // Only a script in a file has an entry for its top level, whose caller's line is 0.
    bool has_top = count && !stack->is_broken && same_string(*vector_last(&lines.list), "0");
    for (size_t i = 0; !stack->is_broken && i < count + !has_top; i++) {
        struct code_name name = {"main",
                                 remote_word(remote, build->command_string) ? "-c" : "stdin"};
        if (i < count)
            name = (struct code_name){functions.list.count ? functions.list.items[i] : "??",
                                      files.list.items[i]};
        name.line = i ? (unsigned)strtoul(lines.list.items[i - 1], NULL, 10) : 0;
        vector_push(&stack->calls, (struct script_call){.shown.frame = {name, BASH_LABEL}});
    }
    if (stack->calls.count)
        place_innermost(remote, build, &stack->calls.items->shown);
}
