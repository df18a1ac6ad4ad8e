#include "diagnose/progress/demand.h"

#include "report/describe.h"

static int64_t wait_of(struct backlog backlog)
{
    return backlog.count ? backlog.longest ?: INT64_MAX : 0;
}

static bool has_emptied_queue(const struct vitals *child, const struct vitals *parent)
{
    for (size_t i = 0; i < parent->listener_count; i++) {
        bool is_served = !parent->listeners[i].queued;
        for (size_t k = 0; k < child->listener_count; k++)
            is_served |= !child->listeners[k].queued &&
                         same_string(child->listeners[k].address, parent->listeners[i].address);
        if (!is_served)
            return false;
    }
    return parent->listener_count && child->listener_count;
}

/* A parent that has handed its listener to workers is not the one to blame. */
static bool leaves_it_to_children(const struct report *report, const struct report_process *parent)
{
    VECTOR_EACH (child, &report->processes) {
        const struct traffic *traffic = &child->traffic;
        if (child->ppid != parent->pid || !same_string(child->host, parent->host))
            continue;
        if (traffic->unaccepted.count
                ? traffic->unanswered.count + traffic->uncertain.count + traffic->unread.count
                : child->time > parent->time && has_emptied_queue(&child->vitals, &parent->vitals))
            return true;
    }
    return false;
}

struct demand demand_of(const struct report *report, int index, const struct history *history,
                        size_t threads_that_ask, bool strict)
{
    const struct traffic *traffic = &history->traffic;
    if (history->last_served == history->time)
        return (struct demand){0};
    int64_t queued = wait_of(traffic->unread), in_hand = 0;
    if (traffic->unaccepted.count &&
        !leaves_it_to_children(report, &report->processes.items[index]))
        queued = MAX(queued, wait_of(traffic->unaccepted));
    // A proxy passes each long poll on. With more requests than that, some wait behind the others.
    size_t passed_on =
        threads_that_ask || traffic->was_answered ? MAX(threads_that_ask, traffic->awaited) : 0;
    bool is_held_up = traffic->ignored || (passed_on && traffic->unanswered.count > passed_on);
    if (traffic_is_engaged(traffic) && !history->has_worked)
        in_hand = MAX(wait_of(traffic->unanswered), wait_of(traffic->uncertain));
    else if (is_held_up || strict)
        in_hand = wait_of(traffic->unanswered);
    int64_t longest =
        MIN(MAX(queued, in_hand), traffic->has_answered ? traffic->since_answer : INT64_MAX);
    if (longest < MAX(history->interval, SLOW_ANSWER))
        return (struct demand){0};
    int64_t read = MAX(wait_of(traffic->unanswered), in_hand);
    return (struct demand){longest, read
                                        ?: traffic->has_answered ? traffic->since_answer
                                                                 : INT64_MAX};
}

void describe_demand(struct text *text, const struct traffic *traffic, int64_t duration)
{
    uint32_t accepted = traffic->unread.count + traffic->unanswered.count +
                        (traffic->is_deaf ? traffic->uncertain.count : 0);
    uint32_t unaccepted = traffic->unaccepted.count;
    if (accepted) {
        text_add(text, traffic->has_unix_clients ? "no progress on " : "no bytes moved on ");
        describe_count(text, accepted, "connection", "connections");
    } else {
        describe_count(text, unaccepted, "connection has", "connections have");
        text_add(text, " not been accepted");
    }
    text_add(text, " for ");
    text_add_duration(text, duration);
    if (accepted && unaccepted) {
        text_add(text, "; ");
        describe_count(text, unaccepted, "more is not accepted", "more are not accepted");
    }
}
