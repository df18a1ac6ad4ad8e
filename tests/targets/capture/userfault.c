/*
 * userfault served|unserved: a region under userfaultfd, of which only the start has been touched.
 * One thread sleeps and one spins on stacks that end there. If nobody serves faults, a third is
 * stuck in one. The harm is the faults that were served, since the program makes none.
 */
#include "harm.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { PAGE = 4096, STACK_SIZE = 16 * PAGE, REGION_SIZE = 256 * PAGE };
static int faults;
static char *region;

FRAME static void park(void)
{
    for (;;)
        pause();
}

FRAME static void spin(void)
{
    for (volatile long laps = 0; laps >= 0; laps++)
        continue;
}

static void *run_on(void *stack)
{
    ucontext_t fiber, back;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE / 2};
    makecontext(&fiber, stack == region ? park : spin, 0);
    swapcontext(&back, &fiber);
    return NULL;
}

static void *serve(void *unused)
{
    for (struct uffd_msg message; read(faults, &message, sizeof(message)) > 0; harm++) {
        struct uffdio_zeropage fill = {{message.arg.pagefault.address & -(long)PAGE, PAGE}};
        ioctl(faults, UFFDIO_ZEROPAGE, &fill);
    }
    return unused;
}

FRAME static void *touch(void *unused)
{
    harm += *(volatile char *)(region + REGION_SIZE / 2);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    // Only root may be told of the kernel's accesses too.
    faults = (int)syscall(SYS_userfaultfd, geteuid() ? UFFD_USER_MODE_ONLY : 0);
    CHECK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) == 0);
    region = mmap(NULL, REGION_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(region, 0, STACK_SIZE);
    struct uffdio_register all = {{(unsigned long)region, REGION_SIZE},
                                  UFFDIO_REGISTER_MODE_MISSING};
    CHECK(ioctl(faults, UFFDIO_REGISTER, &all) == 0);

    start_thread("parked", run_on, region);
    start_thread("spinner", run_on, region + STACK_SIZE / 2);
    start_thread("faults", is(argv[1], "served") ? serve : touch, NULL);
    answer_with_harm(NULL);
}
