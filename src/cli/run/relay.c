#include "cli/run/relay.h"

#include "base/clock.h"
#include "cli/messages.h"
#include "cli/run/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static struct error *open_channel(struct channel *channel, int to, const struct stat *status)
{
    int ends[2] = {isatty(to) ? terminal_watch(to) : -1, -1};
    channel->copies = ends[0] < 0;
    if (channel->copies && !(isatty(to) && terminal_imitate(to, ends)) &&
        pipe2(ends, O_CLOEXEC) < 0)
        return error_os(errno, "make a pipe for the command's output");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    channel->open = channel->carries[to] = true;
    channel->from = ends[0];
    channel->command_end = ends[1];
    channel->to = to;
    channel->burst = S_ISREG(status->st_mode) ? sizeof(channel->buffer) : PIPE_BUF;
    return NULL;
}

struct error *relay_open(struct relay *relay)
{
    struct stat files[RELAY_CHANNELS] = {0};
    for (int i = 0; i < RELAY_CHANNELS; i++) {
        int fd = STDOUT_FILENO + i;
        // One that we found closed is closed for the command too.
        if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY || fstat(fd, &files[i]) < 0)
            continue;
        if (i && files[0].st_dev == files[i].st_dev && files[0].st_ino == files[i].st_ino) {
            relay->channels[0].carries[fd] = true;
            continue;
        }
        struct error *error = open_channel(&relay->channels[i], fd, &files[i]);
        if (error)
            return error;
    }
    return NULL;
}

void relay_attach(const struct relay *relay)
{
    for (const struct channel *channel = relay->channels;
         channel < relay->channels + RELAY_CHANNELS; channel++)
        for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
            if (channel->open && channel->copies && channel->carries[fd])
                dup2(channel->command_end, fd);
}

static bool has_backlog(const struct channel *channel)
{
    return channel->open && channel->start < channel->end;
}

void relay_prepare(const struct relay *relay, struct pollfd waits[RELAY_CHANNELS])
{
    for (int i = 0; i < RELAY_CHANNELS; i++) {
        const struct channel *channel = &relay->channels[i];
        waits[i] = has_backlog(channel)
                       ? (struct pollfd){channel->to, POLLOUT, 0}
                       : (struct pollfd){channel->open ? channel->from : -1, POLLIN, 0};
    }
}

static void close_command_end(struct channel *channel)
{
    if (channel->open && channel->command_end >= 0)
        close(take_fd(&channel->command_end));
}

/* The command's next write then fails, as it would have without us. */
static void close_channel(struct channel *channel)
{
    close_command_end(channel);
    if (channel->open)
        close(channel->from);
    channel->open = false;
}

static size_t take_in(struct channel *channel)
{
    ssize_t got = read(channel->from, channel->buffer, sizeof(channel->buffer));
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        close_channel(channel);
    channel->start = 0;
    channel->end = channel->copies ? (size_t)MAX(got, 0) : 0;
    return (size_t)MAX(got, 0);
}

static void pass_on(struct relay *relay, struct channel *channel)
{
    size_t size = MIN(channel->end - channel->start, channel->burst);
    ssize_t wrote = write(channel->to, channel->buffer + channel->start, size);
    channel->start += (size_t)MAX(wrote, 0);
    if (wrote >= 0 || errno == EAGAIN || errno == EINTR)
        return;
    if (errno != EPIPE) {
        print_message("cannot pass on the command's output: %s", strerror(errno));
        relay->lost_output = true;
    }
    close_channel(channel);
}

bool relay_move(struct relay *relay, const struct pollfd waits[RELAY_CHANNELS])
{
    bool active = false;
    for (int i = 0; i < RELAY_CHANNELS; i++) {
        struct channel *channel = &relay->channels[i];
        active |= has_backlog(channel);
        if (waits[i].revents && has_backlog(channel))
            pass_on(relay, channel);
        else if (waits[i].revents)
            active |= take_in(channel) > 0;
    }
    return active;
}

bool relay_resize(const struct relay *relay)
{
    bool resized = false;
    for (int i = 0; i < RELAY_CHANNELS; i++) {
        const struct channel *channel = &relay->channels[i];
        if (channel->open && channel->copies && isatty(channel->from)) {
            terminal_copy_size(channel->to, channel->from);
            resized = true;
        }
    }
    return resized;
}

/* Takes no more than the channel can hold now, since a writer that is left may never pause. */
static void drain(struct relay *relay, struct channel *channel, int64_t deadline)
{
    int capacity = fcntl(channel->from, F_GETPIPE_SZ);
    size_t limit = capacity > 0 ? (size_t)capacity : 2 * sizeof(channel->buffer);
    for (size_t taken = 0; channel->open;) {
        if (!has_backlog(channel)) {
            size_t got = taken <= limit ? take_in(channel) : 0;
            if (!got)
                return;
            taken += got;
        } else if (poll(&(struct pollfd){channel->to, POLLOUT, 0}, 1, 100) > 0) {
            pass_on(relay, channel);
        } else if (deadline_passed(deadline)) {
            close_channel(channel);
        }
    }
}

static bool any_open(const struct relay *relay)
{
    return relay->channels[0].open || relay->channels[1].open;
}

static void carry_the_rest(struct relay *relay)
{
    // Holding any other descriptor would keep someone waiting for its end.
    close(STDIN_FILENO);
    for (int i = 0; i < RELAY_CHANNELS; i++)
        if (!relay->channels[i].open)
            close(STDOUT_FILENO + i);
    while (any_open(relay)) {
        struct pollfd waits[RELAY_CHANNELS];
        relay_prepare(relay, waits);
        poll(waits, RELAY_CHANNELS, -1);
        relay_move(relay, waits);
    }
    _exit(0);
}

void relay_close(struct relay *relay, int64_t deadline)
{
    for (int i = 0; i < RELAY_CHANNELS; i++) {
        struct channel *channel = &relay->channels[i];
        close_command_end(channel);
        if (channel->open && channel->copies)
            drain(relay, channel, deadline);
        else
            close_channel(channel);
    }
    if (any_open(relay) && fork() == 0)
        carry_the_rest(relay);
    for (int i = 0; i < RELAY_CHANNELS; i++)
        close_channel(&relay->channels[i]);
}
