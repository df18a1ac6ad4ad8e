/* Maps a copy of its own file and a file of zeros as code, and holds write leases on both. */
#include "harm.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

enum { SIZE = 1 << 16 };

static void count_signal(int number)
{
    (void)number;
    harm++;
}

static void map_leased(int copies_program)
{
    char path[] = "/var/tmp/stackdump-lease-XXXXXX";
    int fd = mkstemp(path), program = open("/proc/self/exe", O_RDONLY);
    CHECK(unlink(path) == 0);
    CHECK(copies_program ? sendfile(fd, program, NULL, SIZE) > 0 : ftruncate(fd, SIZE) == 0);
    CHECK(mmap(NULL, SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    CHECK(fcntl(fd, F_SETLEASE, F_WRLCK) == 0);
}

int main(void)
{
    signal(SIGIO, count_signal);
    map_leased(0);
    map_leased(1);
    start_answering();
    for (;;)
        pause();
}
