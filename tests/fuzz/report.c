/* The input is a stored file, which goes the way of `stackdump show` into every format. */
#include "support/fuzz.h"

#include "diagnose/progress/progress.h"
#include "format/format.h"
#include "format/read/decode.h"
#include "format/read/documents.h"
#include "report/filter.h"
#include "report/own_code.h"
#include "report/redact/redact.h"
#include "report/relevance.h"

/* The first scalar at or after `from` that follows a colon. Size 0 if there is none. */
static struct span find_value(const uint8_t *data, size_t size, size_t from)
{
    const uint8_t *colon = memmem(data + from, size - from, "\":", 2);
    size_t start = colon ? (size_t)(colon - data) + 2 : size, end = start;
    for (bool quoted = false; end < size && (quoted || !strchr(",[]{}", data[end])); end++)
        quoted ^= data[end] == '"';
    return (struct span){start, end - start, data + start};
}

/* Most changes to bytes only break the JSON. So, as a rule, one value is swapped for another. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    // clang-format off
    static const char *const values[] = {
        "null", "true", "false", "0", "1", "2", "3", "40", "41", "2147483647", "4294967295",
        "9223372036854775807", "18446744073709551615", "\"\"", "\"0x0\"", "\"0xffffffffffffffff\"",
        "\"\\u001b[2J\\n\"", "\"a<b<c>(\"", "\"%s/-007\"", "\"\xff\xc3\"", "\"w-99999999999999999999\"",
        "\"0001-01-01T00:00:00.000Z\"", "\"9999-12-31T23:59:59.999Z\"",
    };
    // clang-format on
    if (!size || rand_r(&seed) % 4 == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    struct span old = find_value(data, size, rand_r(&seed) % size);
    struct span other = find_value(data, size, rand_r(&seed) % size);
    AUTO_FREE(char)
    value = rand_r(&seed) % 4 ? xstrdup(values[rand_r(&seed) % ARRAY_SIZE(values)])
                              : strndup((const char *)other.bytes, other.size);
    size_t length = strlen(value);
    if (!old.size || size - old.size + length > max_size)
        return LLVMFuzzerMutate(data, size, max_size);
    memmove(data + old.start + length, old.bytes + old.size, size - old.start - old.size);
    mempcpy(data + old.start, value, length);
    return size - old.size + length;
}

/* What stackdump writes, it must read. */
static void require_readable(const struct text *json, const struct report *original)
{
    struct report report = {.merged = true};
    struct warnings problems = {0};
    read_reports(json, "output", &report, &problems);
    VECTOR_EACH (problem, &problems.list)
        fprintf(stderr, "%s\n", problem->message);
    REQUIRE(!problems.list.count && report.processes.count == original->processes.count);
    warnings_free(&problems);
    report_free(&report);
}

/* The input's size chooses the options, so that it can stay a plain report. */
static void show(struct report *report, size_t choices)
{
    report_assign_roles(report);
    diagnose_progress(report, &(struct check_rules){.strict = true});
    report_rank_tasks(report);
    report_apply_filter(report, &(struct report_filter){.max_frames = choices & 1 ? 3 : 1024});
    if (choices & 2)
        report_redact(report);
    struct format_options options = {
        .color = choices & 4, .all_frames = choices & 16, .group = choices & 8};
    for (const struct format *format = formats; format->name; format++) {
        AUTO_TEXT struct text out = {0};
        format->write(&out, report, &options);
        REQUIRE(options.color || !strchr(text_string(&out), '\033'));
        if (format->write == format_json)
            require_readable(&out, report);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_TEXT struct text contents = {0};
    text_add_bytes(&contents, (const char *)data, size);
    AUTO_ERROR struct error *error = decode_stored(&contents);
    struct report report = {.merged = true};
    struct warnings problems = {0};
    if (!error || contents.length)
        read_reports(&contents, "input", &report, &problems);
    warnings_add_all(&report.warnings, &problems);
    if (report.processes.count) {
        show(&report, size);
        fuzz_understood();
    }
    warnings_free(&problems);
    report_free(&report);
    return 0;
}
