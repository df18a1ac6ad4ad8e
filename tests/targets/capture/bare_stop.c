/*
 * bare_stop PID [TID]: the floor for scripts/bench. It stops the process's threads (with TID, only
 * that one), copies their registers and a page of stack, releases them, and does nothing else.
 */
#include "target.h"

#include <dirent.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

static pid_t tids[1 << 16];

int main(int argc, char **argv)
{
    char path[64], page[4096];
    size_t count = 0;
    snprintf(path, sizeof(path), "/proc/%s/task", argv[1]);
    DIR *tasks = argc > 2 ? NULL : opendir(path);
    for (struct dirent *task; tasks && (task = readdir(tasks));)
        if (task->d_name[0] != '.')
            tids[count++] = (pid_t)strtol(task->d_name, NULL, 10);
    if (argc > 2)
        tids[count++] = (pid_t)strtol(argv[2], NULL, 10);

    for (size_t i = 0; i < count; i++)
        CHECK(!ptrace(PTRACE_SEIZE, tids[i], 0, 0) && !ptrace(PTRACE_INTERRUPT, tids[i], 0, 0));
    for (size_t i = 0; i < count; i++) {
        struct user_regs_struct registers;
        CHECK(waitpid(tids[i], NULL, __WALL) > 0 &&
              !ptrace(PTRACE_GETREGS, tids[i], 0, &registers));
        struct iovec ours = {page, sizeof(page)}, theirs = {(void *)registers.rsp, sizeof(page)};
        CHECK(process_vm_readv(tids[i], &ours, 1, &theirs, 1, 0) > 0);
    }
    for (size_t i = count; i-- > 0;)
        CHECK(!ptrace(PTRACE_DETACH, tids[i], 0, 0));
}
