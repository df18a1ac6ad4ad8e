#include "report/fields.h"

#include "base/clock.h"

#define AT(key, type, member) key, type, offsetof(RECORD, member), sizeof(((RECORD *)0)->member)
#define FIELD(type, member) AT(#member, type, member)
#define STRING(member) FIELD(VALUE_STRING, member)
#define BOOL(member) FIELD(VALUE_BOOL, member)
#define BIT(key, member, which, flags) AT(key, VALUE_BOOL, member), flags, .bit = (which)
#define NUMBER(member) FIELD(VALUE_NUMBER, member)
/* Some members of the same struct, as an object of their own. */
#define GROUP(key, flags, ...) key, VALUE_OBJECT, 0, 0, flags, .record = &TYPE(__VA_ARGS__)
#define KNOWN_IF(member) .known_at = (offsetof(RECORD, member) + 1)
#define ROWS(...) sizeof(RECORD), ((const struct report_field[]){__VA_ARGS__, {NULL}})
#define TYPE(...) ((const struct record_type){ROWS(__VA_ARGS__)})

// clang-format off
// NOLINTBEGIN(bugprone-sizeof-expression): the sizes of pointers are meant.
#define RECORD struct holder
static const struct record_type holder_record = {ROWS(
    {NUMBER(pid)},
    {NUMBER(tid), OMIT_IF_EMPTY},
    {STRING(fiber), OMIT_IF_EMPTY, SECRET_FIBER_ID},
    {STRING(command), OMIT_IF_EMPTY, SECRET_PROGRAM},
    {BOOL(exited), OMIT_IF_EMPTY},
    {BOOL(any_thread), OMIT_IF_EMPTY},
    {BOOL(stopped), OMIT_IF_EMPTY},
    {BOOL(uninterruptible), OMIT_IF_EMPTY},
    {BOOL(running), OMIT_IF_EMPTY})};
#undef RECORD

#define RECORD struct wait
static bool is_certain(const void *record)
{
    return wait_is_certain(record);
}

const struct record_type wait_record = {ROWS(
    {STRING(kind), REQUIRED | KEPT_IF_PUBLIC, SECRET_KIND},
    {FIELD(VALUE_CHOICE, class), .names = wait_class_names, .unknown = WAIT_CLASS_UNKNOWN},
    {STRING(object), 0, SECRET_OBJECT},
    {FIELD(VALUE_ADDRESS, address), NULL_IF_EMPTY},
    {STRING(syscall), 0, SECRET_NONE},
    {STRING(description), 0, SECRET_REWRITTEN},
    {BIT("timed", ended_by, BY_TIMEOUT, 0)},
    {BIT("stalled", traits, WAIT_STALLED, OMIT_IF_EMPTY)},
    {BIT("idle", traits, WAIT_IDLE, OMIT_IF_EMPTY)},
    {BIT("polls", traits, WAIT_POLLS, OMIT_IF_EMPTY)},
    {BIT("asks", traits, WAIT_ASKS, OMIT_IF_EMPTY)},
    {AT("unanswered_ms", VALUE_DURATION, unanswered), OMIT_IF_EMPTY, .unit = MILLISECOND},
    {STRING(peer), OMIT_IF_EMPTY, SECRET_OBJECT},
    {STRING(relation), OMIT_IF_EMPTY, SECRET_NONE},
    {FIELD(VALUE_ARRAY, holders), .record = &holder_record},
    {BIT("certain", ended_by, BY_OUTSIDER, 0), .derive = is_certain})};
#undef RECORD

#define RECORD struct argument
const struct record_type argument_record = {ROWS(
    {NUMBER(frame), REQUIRED},
    {STRING(name), REQUIRED},
    {STRING(value), REQUIRED})};
#undef RECORD

#define RECORD struct thread_counters
const struct record_type counters_record = {ROWS(
    {NUMBER(cpu_ns)},
    {NUMBER(switches)},
    {NUMBER(sleeps), OMIT_IF_EMPTY, KNOWN_IF(has_work)},
    {NUMBER(system_ns), OMIT_IF_EMPTY},
    {NUMBER(io_bytes), OMIT_IF_EMPTY, KNOWN_IF(has_work)})};
#undef RECORD

#define RECORD struct report_thread
const struct record_type thread_record = {ROWS(
    {NUMBER(tid), REQUIRED},
    {NUMBER(inner_tid), OMIT_IF_EMPTY},
    {STRING(name), 0, SECRET_THREAD},
    {STRING(runtime), OMIT_IF_EMPTY, SECRET_RUNTIME},
    {STRING(runtime_name), OMIT_IF_EMPTY, SECRET_THREAD},
    {STRING(global_lock), OMIT_IF_EMPTY, SECRET_NONE},
    {BOOL(holds_up_loop), OMIT_IF_EMPTY},
    {FIELD(VALUE_CHOICE, state), .names = thread_state_names, .unknown = THREAD_STATE_UNKNOWN},
    {FIELD(VALUE_CHOICE, read), OMIT_IF_EMPTY, .names = thread_read_names, .unknown = READ_UNKNOWN},
    {BOOL(ptraced)},
    {BOOL(consistent), TRUE_IF_ABSENT},
    {FIELD(VALUE_INDEX, stack), .into = "stacks"},
    {STRING(why), OMIT_IF_EMPTY, SECRET_NONE},
    {FIELD(VALUE_FIBER, fiber)},
    {FIELD(VALUE_INDEX, own_stack), .into = "stacks"},
    {AT("asleep_ms", VALUE_DURATION, asleep), OMIT_IF_EMPTY, .unit = MILLISECOND, KNOWN_IF(has_asleep)},
    {FIELD(VALUE_SHARE, cpu), OMIT_IF_EMPTY, KNOWN_IF(has_cpu)},
    {FIELD(VALUE_OBJECT, before), NULL_IF_EMPTY, .record = &counters_record, KNOWN_IF(before.known)},
    {FIELD(VALUE_OBJECT, after), NULL_IF_EMPTY, .record = &counters_record, KNOWN_IF(after.known)},
    {FIELD(VALUE_POINTER, wait), .record = &wait_record},
    {AT("args", VALUE_ARRAY, args.items), OMIT_IF_EMPTY, .record = &argument_record},
    {FIELD(VALUE_OBJECT, loops_in), OMIT_IF_EMPTY, .record = &place_record},
    {FIELD(VALUE_LINES, kernel_stack), OMIT_IF_EMPTY, SECRET_NONE})};
#undef RECORD

#define RECORD struct source_place
const struct record_type place_record = {ROWS(
    {STRING(function), KEPT_IF_PUBLIC, SECRET_FUNCTION},
    {STRING(file), 0, SECRET_FILE},
    {NUMBER(line), NULL_IF_EMPTY})};
#undef RECORD

#define RECORD struct task
const struct record_type fiber_record = {ROWS(
    {STRING(id), REQUIRED, SECRET_FIBER_ID},
    {STRING(runtime), 0, SECRET_RUNTIME},
    {STRING(name), 0, SECRET_FIBER_NAME},
    {FIELD(VALUE_CHOICE, state), .names = fiber_state_names, .unknown = FIBER_STATE_UNKNOWN},
    {NUMBER(tid), NULL_IF_EMPTY},
    {FIELD(VALUE_ADDRESS, sp), NULL_IF_EMPTY},
    {FIELD(VALUE_INDEX, stack), .into = "stacks"},
    {STRING(why), OMIT_IF_EMPTY, SECRET_REWRITTEN},
    {BOOL(certain), TRUE_IF_ABSENT},
    {BOOL(sticky), OMIT_IF_EMPTY, KNOWN_IF(has_sticky)},
    {STRING(entry), OMIT_IF_EMPTY, SECRET_FUNCTION},
    {AT("waited_ms", VALUE_DURATION, waited), OMIT_IF_EMPTY, .unit = MILLISECOND},
    {AT("args", VALUE_ARRAY, args.items), OMIT_IF_EMPTY, .record = &argument_record},
    {FIELD(VALUE_OBJECT, created_by), OMIT_IF_EMPTY, .record = &place_record},
    {FIELD(VALUE_POINTER, wait), .record = &wait_record})};
#undef RECORD

#define RECORD struct report_frame
/* A call through a null pointer has a pc, and it is 0. */
static bool has_pc(const void *record)
{
    const RECORD *frame = record;
    return frame->pc || !frame->function;
}

static bool has_module(const void *record)
{
    return ((const RECORD *)record)->module != NO_MODULE;
}

const struct record_type frame_record = {ROWS(
    {FIELD(VALUE_ADDRESS, pc), NULL_IF_EMPTY, .is_known = has_pc},
    {FIELD(VALUE_INDEX, module), .into = "modules"},
    {FIELD(VALUE_ADDRESS, offset), NULL_IF_EMPTY, .is_known = has_module},
    {STRING(function), KEPT_IF_PUBLIC, SECRET_FUNCTION},
    {STRING(symbol), OMIT_IF_EMPTY | KEPT_IF_PUBLIC},
    {STRING(file), KEPT_IF_PUBLIC, SECRET_FILE},
    {NUMBER(line), NULL_IF_EMPTY},
    {NUMBER(column), OMIT_IF_EMPTY},
    {STRING(origin), OMIT_IF_EMPTY, SECRET_RUNTIME},
    {STRING(assembly), OMIT_IF_EMPTY | KEPT_IF_PUBLIC, SECRET_MODULE},
    {BOOL(inlined)},
    // A way that this version does not know is not vouched for.
    {FIELD(VALUE_CHOICE, via), .names = frame_via_names, .unknown = VIA_INFERRED},
    {BOOL(exact_pc)},
    {BOOL(signal_frame), OMIT_IF_EMPTY},
    {BOOL(plumbing), OMIT_IF_EMPTY},
    {GROUP("repeat", OMIT_IF_EMPTY,
           {AT("frames", VALUE_NUMBER, repeat_frames)},
           {AT("times", VALUE_NUMBER, repeat_times)})},
    {NUMBER(omitted), OMIT_IF_EMPTY})};
#undef RECORD

#define RECORD struct report_stack
const struct record_type stack_record = {ROWS(
    {FIELD(VALUE_CHOICE, end), .names = stack_end_names, .unknown = END_UNKNOWN},
    {FIELD(VALUE_VECTOR, frames), .record = &frame_record})};
#undef RECORD

#define RECORD struct report_module
const struct record_type module_record = {ROWS(
    {STRING(path), KEPT_IF_PUBLIC, SECRET_MODULE},
    {STRING(build_id), KEPT_IF_PUBLIC},
    {FIELD(VALUE_ADDRESS, base)},
    {BOOL(deleted), OMIT_IF_EMPTY})};
#undef RECORD

#define RECORD struct warning
static const struct record_type warning_record = {ROWS(
    {STRING(code), REQUIRED | MALLOCED, SECRET_NONE},
    {STRING(message), REQUIRED | MALLOCED, SECRET_REWRITTEN},
    {AT("incomplete", VALUE_BOOL, effect)})};
#undef RECORD

#define RECORD struct listener
static const struct record_type listener_record = {ROWS(
    {STRING(address), 0, SECRET_OBJECT},
    {NUMBER(queued)},
    {NUMBER(limit)})};
#undef RECORD

#define RECORD struct heap_use
static const struct record_type heap_record = {ROWS(
    {AT("used_bytes", VALUE_NUMBER, used), OMIT_IF_EMPTY},
    {AT("limit_bytes", VALUE_NUMBER, limit), OMIT_IF_EMPTY},
    {NUMBER(collections), OMIT_IF_EMPTY},
    {AT("collection_ms", VALUE_DURATION, collection_time), OMIT_IF_EMPTY, .unit = MILLISECOND},
    {AT("collection_share", VALUE_SHARE, share), OMIT_IF_EMPTY, KNOWN_IF(has_share)})};
#undef RECORD

#define RECORD struct vitals
static const struct record_type vitals_record = {ROWS(
    {AT("resident_bytes", VALUE_NUMBER, resident)},
    {AT("swapped_bytes", VALUE_NUMBER, swapped)},
    {AT("cgroup_memory_bytes", VALUE_NUMBER, group_memory), OMIT_IF_EMPTY},
    {AT("memory_limit_bytes", VALUE_NUMBER, memory_limit), OMIT_IF_EMPTY},
    {NUMBER(periods), OMIT_IF_EMPTY},
    {NUMBER(throttled_periods), OMIT_IF_EMPTY},
    {NUMBER(descriptors), OMIT_IF_EMPTY},
    {NUMBER(descriptor_limit), OMIT_IF_EMPTY},
    {FIELD(VALUE_ARRAY, listeners), OMIT_IF_EMPTY, .record = &listener_record},
    {FIELD(VALUE_OBJECT, heap), OMIT_IF_EMPTY, .record = &heap_record})};
#undef RECORD

#define RECORD struct backlog
static const struct record_type backlog_record = {ROWS(
    {NUMBER(count)},
    {AT("longest_ms", VALUE_DURATION, longest), OMIT_IF_EMPTY, .unit = MILLISECOND})};
#undef RECORD

#define RECORD struct traffic
#define BACKLOG(member) FIELD(VALUE_OBJECT, member), OMIT_IF_EMPTY, .record = &backlog_record
static const struct record_type traffic_record = {ROWS(
    {FIELD(VALUE_ADDRESS, fingerprint)},
    {AT("partial", VALUE_BOOL, is_partial), OMIT_IF_EMPTY},
    {NUMBER(received), OMIT_IF_EMPTY},
    {FIELD(VALUE_ADDRESS, first_in_line), OMIT_IF_EMPTY},
    {AT("last_answer_ms", VALUE_DURATION, since_answer), OMIT_IF_EMPTY, .unit = MILLISECOND, KNOWN_IF(has_answered)},
    {BACKLOG(unaccepted)},
    {BACKLOG(unread)},
    {BACKLOG(unanswered)},
    {BACKLOG(uncertain)},
    {AT("unix_clients", VALUE_BOOL, has_unix_clients), OMIT_IF_EMPTY},
    {AT("deaf", VALUE_BOOL, is_deaf), OMIT_IF_EMPTY},
    {NUMBER(awaited), OMIT_IF_EMPTY},
    {BOOL(was_answered), OMIT_IF_EMPTY},
    {NUMBER(ignored), OMIT_IF_EMPTY})};
#undef RECORD

#define RECORD struct keeper
static const struct record_type keeper_record = {ROWS(
    {STRING(kind), REQUIRED, SECRET_NONE},
    {FIELD(VALUE_OBJECT, callback), OMIT_IF_EMPTY, .record = &place_record},
    {AT("length_ms", VALUE_DURATION, length), OMIT_IF_EMPTY, .unit = MILLISECOND},
    {AT("due_ms", VALUE_DURATION, due), OMIT_IF_EMPTY, .unit = MILLISECOND, KNOWN_IF(has_due)},
    {NUMBER(fd), OMIT_IF_EMPTY, KNOWN_IF(has_fd)},
    {NUMBER(inner_pid), OMIT_IF_EMPTY})};
#undef RECORD

#define RECORD struct profile_place
static const struct record_type profile_place_record = {ROWS(
    {STRING(tasks), 0, SECRET_THREAD},
    {AT("fibers", VALUE_BOOL, of_fibers), OMIT_IF_EMPTY},
    {AT("main_thread", VALUE_BOOL, of_main_thread), OMIT_IF_EMPTY},
    {AT("running", VALUE_BOOL, is_running)},
    {FIELD(VALUE_INDEX, stack), .into = "stacks"},
    {FIELD(VALUE_POINTER, wait), .record = &wait_record},
    {NUMBER(samples)},
    {AT("time_ms", VALUE_DURATION, time), ROUND_UP, .unit = MILLISECOND})};
#undef RECORD

#define RECORD struct stall
static const struct record_type stall_record = {ROWS(
    {NUMBER(tid)},
    {STRING(name), 0, SECRET_THREAD},
    {FIELD(VALUE_TIME, began)},
    {AT("duration_ms", VALUE_DURATION, duration), .unit = MILLISECOND},
    {BOOL(goes_on), OMIT_IF_EMPTY},
    {FIELD(VALUE_INDEX, stack), .into = "stacks"},
    {FIELD(VALUE_POINTER, wait), .record = &wait_record},
    {FIELD(VALUE_OBJECT, loops_in), OMIT_IF_EMPTY, .record = &place_record})};
#undef RECORD

#define RECORD struct profile
static const struct record_type profile_record = {ROWS(
    {AT("duration_ms", VALUE_DURATION, duration), .unit = MILLISECOND},
    {NUMBER(samples)},
    {FIELD(VALUE_ARRAY, places), .record = &profile_place_record},
    {FIELD(VALUE_ARRAY, stalls), .record = &stall_record},
    {NUMBER(more_stalls), OMIT_IF_EMPTY})};
#undef RECORD

#define RECORD struct report_process
const struct record_type process_record = {ROWS(
    {STRING(host), 0, SECRET_HOST},
    {NUMBER(pid), REQUIRED},
    {NUMBER(inner_pid), OMIT_IF_EMPTY},
    {NUMBER(ppid)},
    {STRING(name), 0, SECRET_PROGRAM},
    {FIELD(VALUE_STRINGS, command)},
    {STRING(arch), 0, SECRET_NONE},
    {STRING(main_package), OMIT_IF_EMPTY},
    {FIELD(VALUE_TIME, time), NULL_IF_EMPTY},
    {STRING(boot_id), 0, SECRET_BOOT},
    {NUMBER(start_ticks), NULL_IF_EMPTY},
    {NUMBER(rank), OMIT_IF_EMPTY, KNOWN_IF(has_rank)},
    {BOOL(executable_deleted), OMIT_IF_EMPTY},
    {GROUP("stopped", OMIT_IF_EMPTY,
           {AT("signal", VALUE_STRING, stop_signal), 0, SECRET_NONE},
           {AT("terminal", VALUE_STRING, stop_terminal), 0, SECRET_OBJECT}), KNOWN_IF(is_stopped)},
    {GROUP("signal", OMIT_IF_EMPTY,
           {AT("name", VALUE_STRING, fatal_signal), 0, SECRET_NONE},
           {AT("tid", VALUE_NUMBER, fatal_tid)},
           {AT("address", VALUE_ADDRESS, fault_address), OMIT_IF_EMPTY, KNOWN_IF(has_fault_address)})},
    {AT("core", VALUE_BOOL, from_core), OMIT_IF_EMPTY},
    {GROUP("pause", 0,
           {AT("world_us", VALUE_DURATION, pause.world), ROUND_UP, .unit = MICROSECOND},
           {AT("longest_hold_us", VALUE_DURATION, pause.longest_hold), ROUND_UP, .unit = MICROSECOND},
           {AT("stops", VALUE_NUMBER, pause.stops), KNOWN_IF(counts_stops)},
           {AT("total_us", VALUE_DURATION, pause.total), ROUND_UP, .unit = MICROSECOND, KNOWN_IF(counts_stops)})},
    {FIELD(VALUE_OBJECT, vitals), OMIT_IF_EMPTY, .record = &vitals_record, KNOWN_IF(vitals.is_known)},
    {FIELD(VALUE_OBJECT, traffic), OMIT_IF_EMPTY, .record = &traffic_record, KNOWN_IF(traffic.is_known)},
    {FIELD(VALUE_POINTER, profile), OMIT_IF_EMPTY, .record = &profile_record},
    {FIELD(VALUE_ARRAY, kept_alive_by), OMIT_IF_EMPTY, .record = &keeper_record},
    {GROUP("tracer", OMIT_IF_EMPTY,
           {AT("pid", VALUE_NUMBER, tracer_pid)},
           {AT("name", VALUE_STRING, tracer_name), 0, SECRET_PROGRAM})},
    {GROUP("filtered_out", OMIT_IF_EMPTY,
           {AT("threads", VALUE_NUMBER, threads_filtered_out)},
           {AT("fibers", VALUE_NUMBER, fibers_filtered_out)})},
    {FIELD(VALUE_VECTOR, threads), REQUIRED, .record = &thread_record},
    {FIELD(VALUE_VECTOR, fibers), .record = &fiber_record},
    {FIELD(VALUE_VECTOR, stacks), .record = &stack_record},
    {FIELD(VALUE_VECTOR, modules), .record = &module_record},
    {FIELD(VALUE_VECTOR, warnings), .record = &warning_record})};
#undef RECORD

#define RECORD struct task_ref
static const struct record_type task_ref_record = {ROWS(
    {NUMBER(process)},
    {NUMBER(pid)},
    {NUMBER(tid), OMIT_IF_EMPTY},
    {STRING(fiber), OMIT_IF_EMPTY, SECRET_FIBER_ID})};
#undef RECORD

#define RECORD struct pool
static const struct record_type pool_record = {ROWS(
    {STRING(name), 0, SECRET_THREAD},
    {FIELD(VALUE_CHOICE, unit), .names = pool_unit_names, .unknown = POOL_OF_OTHERS},
    {NUMBER(size)},
    {NUMBER(queued), NULL_IF_EMPTY, KNOWN_IF(has_queued)},
    {NUMBER(leaked), OMIT_IF_EMPTY},
    {AT("starved", VALUE_BOOL, is_starved), OMIT_IF_EMPTY})};
#undef RECORD

#define RECORD struct finding
const struct record_type finding_record = {ROWS(
    {AT("kind", VALUE_STRING, name), REQUIRED, SECRET_NONE},
    {BOOL(certain)},
    {STRING(summary), REQUIRED, SECRET_REWRITTEN},
    {FIELD(VALUE_ARRAY, tasks), .record = &task_ref_record},
    {FIELD(VALUE_ARRAY, blocked), .record = &task_ref_record},
    {AT("duration_ms", VALUE_DURATION, duration), OMIT_IF_EMPTY, .unit = MILLISECOND},
    {STRING(motion), OMIT_IF_EMPTY, SECRET_NONE},
    {STRING(evidence), OMIT_IF_EMPTY, SECRET_NONE},
    {STRING(holds_up), OMIT_IF_EMPTY, SECRET_NONE},
    {STRING(stall), OMIT_IF_EMPTY, SECRET_NONE},
    {FIELD(VALUE_POINTER, pool), OMIT_IF_EMPTY, .record = &pool_record})};
#undef RECORD

#define RECORD struct report
const struct record_type report_record = {ROWS(
    {STRING(tool), 0, SECRET_NONE},
    {STRING(trigger), OMIT_IF_EMPTY, SECRET_NONE},
    {FIELD(VALUE_VECTOR, processes), REQUIRED, .record = &process_record},
    {FIELD(VALUE_VECTOR, findings), .record = &finding_record},
    {FIELD(VALUE_VECTOR, warnings), .record = &warning_record})};
#undef RECORD
// NOLINTEND(bugprone-sizeof-expression)
// clang-format on

uint64_t member_get(const struct report_field *field, const void *record)
{
    const char *member = (const char *)record + field->offset;
    uint64_t value = 0;
    if (field->bit)
        return field->derive ? field->derive(record) : !!(*(const unsigned *)member & field->bit);
    if (field->size == sizeof(bool))
        return *(const bool *)member;
    if (field->size == sizeof(uint32_t))
        return *(const uint32_t *)member;
    memcpy(&value, member, sizeof(value));
    return value;
}

void member_set(const struct report_field *field, void *record, uint64_t value)
{
    char *member = (char *)record + field->offset;
    if (!field->bit)
        memcpy(member, &value, field->size);
    else if (field->derive ? !value : value)
        *(unsigned *)member |= field->bit;
}

struct record_list member_list(const struct report_field *field, const void *record)
{
    struct record_list list;
    memcpy(&list, (const char *)record + field->offset, sizeof(list));
    return list;
}

bool member_is_empty(const struct report_field *field, const void *record)
{
    if (field->known_at)
        return !((const bool *)record)[field->known_at - 1];
    if (field->is_known)
        return !field->is_known(record);
    if (field->type == VALUE_CHOICE)
        return !field->names[member_get(field, record)];
    if (value_is_list(field->type))
        return !member_list(field, record).count;
    if (field->type != VALUE_OBJECT)
        return !member_get(field, record);
    for (const struct report_field *part = field->record->fields; part->key; part++)
        if (!member_is_empty(part, (const char *)record + field->offset))
            return false;
    return true;
}
