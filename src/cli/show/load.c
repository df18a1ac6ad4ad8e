#include "cli/show/load.h"

#include "base/file.h"
#include "cli/messages.h"
#include "format/read/decode.h"
#include "format/read/documents.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

static void add_problem(struct warnings *problems, const char *name, const char *what)
{
    warnings_add(problems, WARNING_INCOMPLETE, "unreadable_report", "%s %s", name, what);
}

static void add_os_problem(struct warnings *problems, const char *name)
{
    AUTO_FREE(char)
    what = errno == EFBIG ? xstrdup("is too large: it has more than 1 GiB; split it")
                          : xasprintf("cannot be read: %s", file_strerror(errno));
    add_problem(problems, name, what);
}

static bool read_contents(int fd, struct text *contents)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && (uint64_t)status.st_size > MAX_STORED_BYTES) {
        errno = EFBIG;
        return false;
    }
    return file_read_fd(fd, MAX_STORED_BYTES, contents);
}

/* fd is -1, with errno set, for a file that could not be opened. */
static void load_file(int fd, const char *name, struct report *report, struct warnings *problems)
{
    AUTO_TEXT struct text contents = {0};
    if (fd < 0 || !read_contents(fd, &contents)) {
        add_os_problem(problems, name);
        return;
    }
    AUTO_ERROR struct error *error = decode_stored(&contents);
    if (error)
        add_problem(problems, name, error->message);
    if (!error || contents.length)
        read_reports(&contents, name, report, problems);
}

static void tell_problems(struct warnings *problems, struct report *report)
{
    VECTOR_EACH (problem, &problems->list)
        print_message("%s", problem->message);
    warnings_add_all(&report->warnings, problems);
    warnings_free(problems);
}

static int is_report_name(const struct dirent *entry)
{
    return entry->d_name[0] != '.' &&
           string_matches(entry->d_name, LIST("*.json", "*.jsonl", "*.json*.[gx]z", "*.json*.zst",
                                              "*.json*.bz2", "*.json*.lz4"));
}

static void load_directory(const char *path, struct report *report, struct warnings *problems)
{
    AUTO_FREE(struct dirent *) entries = NULL;
    int count = scandir(path, &entries, is_report_name, versionsort);
    if (count < 0)
        add_os_problem(problems, path);
    else if (count == 0)
        add_problem(problems, path, "is a directory with no .json file in it");
    for (int i = 0; i < count; i++) {
        AUTO_FREE(char)
        name = xasprintf("%s%s%s", path, ends_with(path, "/") ? "" : "/", entries[i]->d_name);
        free(entries[i]);
        AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, name);
        load_file(fd, name, report, problems);
        tell_problems(problems, report);
    }
}

void load_reports(const char *path, struct report *report)
{
    struct warnings problems = {0};
    struct stat status;
    if (same_string(path, "-")) {
        load_file(STDIN_FILENO, "standard input", report, &problems);
    } else if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        load_directory(path, report, &problems);
    } else {
        /* It may be a pipe, as in <(ssh host stackdump …). */
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        load_file(fd, path, report, &problems);
    }
    tell_problems(&problems, report);
}
