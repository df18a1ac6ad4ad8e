/* impostor PID: starts a sleeping child with exactly this ID. Needs root. */
#include "target.h"

#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    pid_t wanted = (pid_t)strtol(argv[1], NULL, 10);
    struct clone_args clone = {
        .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1};
    long child = syscall(SYS_clone3, &clone, sizeof(clone));
    CHECK(child >= 0);
    if (child == 0)
        say_ready();
    pause();
}
