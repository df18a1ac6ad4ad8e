#include "cli/messages.h"

#include "base/alloc.h"
#include "base/escape.h"
#include "base/file.h"
#include "base/guard.h"
#include "report/group/gathered_warnings.h"

#include <stdio.h>
#include <sys/ioctl.h>

#define CLEAR_LINE "\r\033[K"

static const char *program = "stackdump";
static bool progress_shown;

void messages_set_program(const char *name)
{
    program = name;
}

void print_message(const char *format, ...)
{
    AUTO_TEXT struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);

    show_progress(NULL);
    AUTO_TEXT struct text line = {0};
    text_printf(&line, "%s: ", program);
    text_add_inert(&line, text_string(&message));
    text_add_char(&line, '\n');
    file_write_all(STDERR_FILENO, line.bytes, line.length);
}

int fail(struct error *error)
{
    int status = error->kind == ERROR_USAGE ? EXIT_USAGE : EXIT_NO_REPORT;
    print_message("%s", error->message);
    error_free(error);
    return status;
}

static struct {
    pid_t pid;
    int status;
} out_of_memory;

static void exit_for_lack_of_memory(void)
{
    char line[160];
    snprintf(line, sizeof(line),
             "%s: out of memory; raise its limit (ulimit -v, ulimit -d), or free some\n", program);
    // The tracer is a fork, whose end costs no report.
    bool is_worker = getppid() == out_of_memory.pid && guard_supervisor() == out_of_memory.pid;
    if (getpid() == out_of_memory.pid || is_worker)
        file_write_all(STDERR_FILENO, line, strlen(line));
    _exit(out_of_memory.status);
}

void exit_when_out_of_memory(int status)
{
    out_of_memory.pid = getpid();
    out_of_memory.status = status;
    alloc_on_failure(exit_for_lack_of_memory);
}

void print_gaps(const struct report *report)
{
    struct warnings warnings = {0};
    gather_warnings(report, &warnings);
    VECTOR_EACH (warning, &warnings.list)
        if (warning->effect == WARNING_INCOMPLETE)
            print_message("%s", warning->message);
    warnings_free(&warnings);
}

/* A line that wraps could not be replaced. */
static void cut_to_terminal(struct text *line)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    size_t length = size.ws_col ? size.ws_col - 1U : 79;
    if (length >= line->length)
        return;
    while (length && (line->bytes[length] & 0xc0) == 0x80)
        length--;
    text_truncate(line, length);
}

void show_progress(const char *line)
{
    if (line ? !isatty(STDERR_FILENO) : !progress_shown)
        return;
    AUTO_TEXT struct text shown = {0};
    text_add_inert(&shown, line ? line : "");
    cut_to_terminal(&shown);
    AUTO_FREE(char) update = xasprintf(CLEAR_LINE "%s", text_string(&shown));
    file_write_all(STDERR_FILENO, update, strlen(update));
    progress_shown = line != NULL;
}
