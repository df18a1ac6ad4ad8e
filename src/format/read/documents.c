#include "format/read/documents.h"

#include "base/headroom.h"
#include "format/read/report_reader.h"

#include <errno.h>
#include <malloc.h>
#include <sys/resource.h>

/* A report nests 9 deep. The rest is for keys that a later version adds. */
#define MAX_DEPTH 32
#define MAX_PROBLEMS 32
#define QUOTED_BYTES 60
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define PARSE_STEP (64 * KIB)
/* Parsed, a report takes some 10 times its size, but a text such as [{},{},{}] takes hundreds. */
#define MAX_GROWTH_FACTOR 100
#define UNQUESTIONED_BYTES (256 * MIB)
#define MAX_PARSED_BYTES (4 * GIB)

struct scanner {
    const char *name;
    const char *end;
    const char *counted; /* `line` is the line of this byte */
    size_t line;
    struct report *report;
    struct warnings *problems;
    size_t reports;
    size_t faults;
    const char *stray; /* the first text that was neither a report nor a part of one */
    size_t stray_line;
};

static size_t line_of(struct scanner *scanner, const char *at)
{
    for (; scanner->counted < at; scanner->counted++)
        scanner->line += *scanner->counted == '\n';
    for (; scanner->counted > at; scanner->counted--)
        scanner->line -= scanner->counted[-1] == '\n';
    return scanner->line;
}

static void add_fault(struct scanner *scanner, const char *at, const char *what)
{
    warnings_add(scanner->problems, WARNING_INCOMPLETE, "unreadable_report", "%s, line %zu: %s",
                 scanner->name, line_of(scanner, at), what);
    scanner->faults++;
}

/* \x1e separates the documents of `jq --seq`. */
static const char *skip_blanks(const char *at)
{
    for (;; at += strlen(BYTE_ORDER_MARK)) {
        at += strspn(at, " \t\r\n\x1e");
        if (!starts_with(at, BYTE_ORDER_MARK))
            return at;
    }
}

/* The next place after `at` where a report seems to start, or the end. */
static const char *find_next_start(const struct scanner *scanner, const char *at)
{
    while (++at < scanner->end && (at = memchr(at, '{', scanner->end - at)))
        if (at[-1] == '\n' || starts_with(skip_blanks(at + 1), "\"schema\""))
            return at;
    return scanner->end;
}

/* The closing quote, or NULL. A line does not end inside a string unless it was cut. */
static const char *find_string_end(const char *at)
{
    for (at++; *(at += strcspn(at, "\"\\\n")) == '\\' && at[1];)
        at += 2;
    return *at == '"' ? at : NULL;
}

/* Finds where the object or array at `at` ends, so that a cut report does not swallow the next. */
static const char *measure(const struct scanner *scanner, const char *at, const char **fault)
{
    size_t depth = 0;
    for (; at < scanner->end; at++) {
        if (*at == '"' && !(at = find_string_end(at)))
            break;
        if ((*at == '{' || *at == '[') && ++depth > MAX_DEPTH) {
            *fault = "the JSON is nested too deeply to be a report";
            return NULL;
        }
        if ((*at == '}' || *at == ']') && --depth == 0)
            return at + 1;
    }
    *fault = "the report is cut off; copy or dump it again";
    return NULL;
}

static size_t peak_memory(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) ? 0 : (size_t)usage.ru_maxrss * KIB;
}

/* In steps, to see what it costs. `at` is left at the start of the last one. */
static struct json_object *parse(struct json_tokener *parser, const char **at, const char *end)
{
    size_t before = peak_memory();
    for (size_t done = PARSE_STEP;; done += PARSE_STEP, *at += PARSE_STEP) {
        size_t left = end - *at;
        struct json_object *value = json_tokener_parse_ex(parser, *at, (int)MIN(left, PARSE_STEP));
        if (left <= PARSE_STEP || json_tokener_get_error(parser) != json_tokener_continue)
            return value;
        size_t growth = peak_memory() - before;
        if (growth > UNQUESTIONED_BYTES &&
            (growth > MIN(MAX_PARSED_BYTES, done * MAX_GROWTH_FACTOR) ||
             !headroom_allows(PARSE_STEP * MAX_GROWTH_FACTOR)))
            return NULL;
    }
}

static void read_value(struct scanner *scanner, const char *start, struct json_object *value)
{
    AUTO_ERROR struct error *error = read_report(value, scanner->report);
    if (error)
        add_fault(scanner, start, error->message);
    else
        scanner->reports++;
}

/* Returns where to go on. */
static const char *read_document(struct scanner *scanner, const char *start)
{
    const char *fault = NULL, *end = measure(scanner, start, &fault);
    if (!end) {
        add_fault(scanner, start, fault);
        return find_next_start(scanner, start);
    }
    errno = 0;
    struct json_tokener *parser = json_tokener_new_ex(MAX_DEPTH + 1);
    const char *step = start;
    struct json_object *value = parser ? parse(parser, &step, end) : NULL;
    if (!parser || (!value && errno == ENOMEM)) {
        add_fault(scanner, start, "out of memory; raise its limit (ulimit -v), or free some");
    } else if (!value && json_tokener_get_error(parser) == json_tokener_continue) {
        add_fault(scanner, start,
                  "the document is too large to parse; dump again with --tid or --match");
    } else if (!value) {
        AUTO_FREE(char)
        what = xasprintf("the JSON is malformed: %s",
                         json_tokener_error_desc(json_tokener_get_error(parser)));
        add_fault(scanner, step + json_tokener_get_parse_end(parser), what);
        end = find_next_start(scanner, start);
    } else if (json_object_is_type(value, json_type_array) && json_object_array_length(value)) {
        for (size_t i = 0; i < json_object_array_length(value) && scanner->faults < MAX_PROBLEMS;
             i++)
            read_value(scanner, start, json_object_array_get_idx(value, i));
    } else {
        read_value(scanner, start, value);
    }
    json_object_put(value);
    if (parser)
        json_tokener_free(parser);
    return end;
}

/* Such as a login banner, or the label that clush and srun put before each line. */
static const char *skip_stray_text(struct scanner *scanner, const char *start)
{
    const char *end = find_next_start(scanner, start);
    size_t length = end - start;
    bool is_label = end < scanner->end && !memchr(start, '\n', length);
    /* The tail of a report, or packed data. */
    bool is_remnant = memchr(start, '}', length) || memchr(start, '\0', length);
    if (is_remnant && (scanner->reports || end < scanner->end)) {
        add_fault(scanner, start, "this is no report, or one whose start is cut off");
    } else if (!is_label && !scanner->stray) {
        scanner->stray = start;
        scanner->stray_line = line_of(scanner, start);
    }
    return end;
}

static bool starts_document(const char *at)
{
    if (*at != '[')
        return *at == '{';
    char first = *skip_blanks(at + 1);
    return first == '{' || first == '[' || first == ']';
}

static void describe_stray_text(const struct scanner *scanner)
{
    int length = (int)MIN(strcspn(scanner->stray, "\r\n"), QUOTED_BYTES);
    if (scanner->reports || scanner->faults)
        warnings_add(scanner->problems, WARNING_NOTE, "stray_text",
                     "%s, line %zu: skipped text that is not a report: %.*s", scanner->name,
                     scanner->stray_line, length, scanner->stray);
    else
        warnings_add(scanner->problems, WARNING_INCOMPLETE, "unreadable_report",
                     "%s is not a JSON report, as stackdump -f json writes; it starts with: %.*s",
                     scanner->name, length, scanner->stray);
}

size_t read_reports(const struct text *contents, const char *name, struct report *report,
                    struct warnings *problems)
{
    // json-c makes millions of small objects, which glibc's fast bins would merge again and again.
    mallopt(M_MXFAST, 0);
    const char *at = text_string(contents);
    struct scanner scanner = {.name = name,
                              .end = at + contents->length,
                              .counted = at,
                              .line = 1,
                              .report = report,
                              .problems = problems};
    while ((at = skip_blanks(at)) < scanner.end && scanner.faults < MAX_PROBLEMS)
        at = starts_document(at) ? read_document(&scanner, at) : skip_stray_text(&scanner, at);

    if (at < scanner.end)
        warnings_add(problems, WARNING_INCOMPLETE, "too_many_faults",
                     "%s, line %zu: gave up after %d faults", name, line_of(&scanner, at),
                     MAX_PROBLEMS);
    if (scanner.stray)
        describe_stray_text(&scanner);
    else if (!scanner.reports && !scanner.faults)
        warnings_add(problems, WARNING_INCOMPLETE, "unreadable_report", "%s is empty", name);
    return scanner.reports;
}
