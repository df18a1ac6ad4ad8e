/* gstack and pstack: one process ID, and a status of 1 for any failure. */
#include "cli/compat/compat.h"
#include "cli/messages.h"
#include "cli/output.h"
#include "format/views/views.h"

#include <errno.h>
#include <stdio.h>

static struct error *print_stacks(pid_t id)
{
    struct report report = {0};
    struct error *error = compat_dump(id, NULL, &report);
    if (!error) {
        AUTO_TEXT struct text out = {0};
        write_gstack(&out, &report);
        error = output_to_fd(STDOUT_FILENO, &out);
        print_gaps(&report);
    }
    report_free(&report);
    return error;
}

int command_gstack(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "Usage: %s <process-id>\n", program_invocation_short_name);
        return EXIT_FAILURE;
    }
    exit_when_out_of_memory(EXIT_FAILURE);
    size_t id = 0;
    AUTO_ERROR struct error *bad_id = parse_count(argv[1], 1, &id);
    AUTO_ERROR struct error *error = bad_id ? NULL : print_stacks((pid_t)id);
    if (bad_id || (error && error->kind == ERROR_GONE))
        fprintf(stderr, "Process %s not found.\n", argv[1]);
    else if (error)
        print_message("%s", error->message);
    else
        return EXIT_SUCCESS;
    return EXIT_FAILURE;
}
