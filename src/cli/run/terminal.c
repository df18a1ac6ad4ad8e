#include "cli/run/terminal.h"

#include "base/alloc.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

void terminal_copy_size(int from, int to)
{
    struct winsize size;
    if (ioctl(from, TIOCGWINSZ, &size) == 0)
        ioctl(to, TIOCSWINSZ, &size);
}

bool terminal_imitate(int fd, int ends[2])
{
    struct termios modes;
    AUTO_CLOSE int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    const char *name = master >= 0 && unlockpt(master) == 0 ? ptsname(master) : NULL;
    AUTO_CLOSE int slave = name ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (slave < 0 || tcgetattr(fd, &modes) < 0)
        return false;
    // The real terminal translates the line ends.
    modes.c_oflag &= ~(tcflag_t)OPOST;
    tcsetattr(slave, TCSANOW, &modes);
    terminal_copy_size(fd, slave);
    ends[0] = take_fd(&master);
    ends[1] = take_fd(&slave);
    return true;
}

static int watch_writes(int fd)
{
    AUTO_FREE(char) path = xasprintf("/proc/self/fd/%d", fd);
    AUTO_CLOSE int events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return events >= 0 && inotify_add_watch(events, path, IN_MODIFY) >= 0 ? take_fd(&events) : -1;
}

/* A sandbox may accept the watch and never report, which would look like silence. */
static bool writes_are_reported(int like)
{
    int ends[2];
    if (!terminal_imitate(like, ends))
        return false;
    AUTO_CLOSE int master = ends[0];
    AUTO_CLOSE int slave = ends[1];
    AUTO_CLOSE int events = watch_writes(slave);
    struct inotify_event event;
    return events >= 0 && write(slave, "", 1) == 1 && read(events, &event, sizeof(event)) > 0;
}

int terminal_watch(int fd)
{
    return writes_are_reported(fd) ? watch_writes(fd) : -1;
}

struct terminal_state terminal_save(void)
{
    struct terminal_state state = {.fd = -1};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && state.fd < 0; fd++)
        if (tcgetpgrp(fd) == getpgrp() && tcgetattr(fd, &state.modes) == 0)
            state.fd = fd;
    return state;
}

void terminal_restore(const struct terminal_state *state)
{
    if (state->fd < 0)
        return;
    // If a live group has it, we were moved to the background, and it is the shell's.
    pid_t foreground = tcgetpgrp(state->fd);
    if (foreground <= 0 || (foreground != getpgrp() && kill(-foreground, 0) == 0))
        return;
    sighandler_t before = signal(SIGTTOU, SIG_IGN);
    tcsetpgrp(state->fd, getpgrp());
    tcsetattr(state->fd, TCSANOW, &state->modes);
    signal(SIGTTOU, before);
}
