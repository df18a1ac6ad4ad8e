/* Linked with 2 MiB pages. Maps a library into each gap between its segments, then hangs. */
#include "target.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define LARGE_PAGE ((size_t)2 << 20)

extern char image_start[] __asm__("__ehdr_start"), image_end[] __asm__("_end");

static pthread_mutex_t last_lock = PTHREAD_MUTEX_INITIALIZER;

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    struct stat file;
    int fd = open(argv[1], O_RDONLY);
    CHECK(fstat(fd, &file) == 0);
    for (char *gap = image_start + LARGE_PAGE / 2; gap < image_end; gap += LARGE_PAGE)
        CHECK(mmap(gap, (size_t)file.st_size, PROT_READ | PROT_EXEC,
                   MAP_PRIVATE | MAP_FIXED_NOREPLACE, fd, 0) == gap);
    printf("%p\n", (void *)image_start);
    pthread_mutex_lock(&last_lock);
    say_ready();
    return pthread_mutex_lock(&last_lock);
}
