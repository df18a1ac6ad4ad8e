/* read_memory PID START SIZE: the cost of merely reading another process's memory. */
#include "target.h"

#include <sys/uio.h>

int main(int argc, char **argv)
{
    static char buffer[256 * 1024] __attribute__((aligned(4096)));
    CHECK(argc == 4);
    pid_t pid = (pid_t)strtol(argv[1], NULL, 0);
    unsigned long start = strtoul(argv[2], NULL, 0), size = strtoul(argv[3], NULL, 0);
    for (unsigned long done = 0; done + sizeof(buffer) <= size; done += sizeof(buffer)) {
        struct iovec ours = {buffer, sizeof(buffer)};
        struct iovec theirs = {(void *)(start + done), sizeof(buffer)};
        CHECK(process_vm_readv(pid, &ours, 1, &theirs, 1, 0) == (ssize_t)sizeof(buffer));
    }
    return 0;
}
