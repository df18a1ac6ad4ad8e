/* Sleeps beneath code in anonymous memory, whose address and size it prints. */
#include "target.h"

#include <string.h>
#include <sys/mman.h>

/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};

static FRAME void sleep_forever(void)
{
    say_ready();
    for (;;)
        pause();
}

int main(void)
{
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    memcpy(page, code, sizeof(code));
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    printf("%lx %zx\n", (unsigned long)page, sizeof(code));
    ((void (*)(void (*)(void)))page)(sleep_forever);
    return 0;
}
