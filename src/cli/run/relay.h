/* Notices the command's output on its way to ours. All zeros is a relay that does nothing. */
#pragma once

#include "base/error.h"

#include <poll.h>

#define RELAY_CHANNELS 2

/* One of our outputs, or both if they are the same file, which keeps their order. */
struct channel {
    bool open;
    int from;          /* what the command wrote, or news that it wrote to a terminal */
    int command_end;   /* what the command writes to instead of `to`; -1 if it writes directly */
    int to;            /* ours */
    bool copies;       /* false if `from` is only news */
    bool carries[3];   /* by the command's descriptor */
    size_t burst;      /* how much `to` takes without blocking, once it is ready */
    size_t start, end; /* of what waits in the buffer */
    char buffer[64 * KIB];
};

struct relay {
    struct channel channels[RELAY_CHANNELS];
    bool lost_output;
};

MUST_CHECK struct error *relay_open(struct relay *relay);
/* In the command's process, before exec. */
void relay_attach(const struct relay *relay);

/* What to wait for. */
void relay_prepare(const struct relay *relay, struct pollfd waits[RELAY_CHANNELS]);
/* Moves what is ready. True if the command has written, or is held up by our reader. */
bool relay_move(struct relay *relay, const struct pollfd waits[RELAY_CHANNELS]);
/* Passes on a new window size. True if the command has a terminal that needed it. */
bool relay_resize(const struct relay *relay);

/*
 * Delivers what has been written, until the deadline. If a process that the command left
 * behind may write more, a process of ours stays behind to carry it.
 */
void relay_close(struct relay *relay, int64_t deadline);
