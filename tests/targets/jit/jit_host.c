/*
 * Loads an object file as a JIT would, registers it for debuggers, and blocks inside it.
 * Usage: jit_host OBJECT [many | loop | huge | unregistered | twice | changing | scramble SEED]
 */
#include "target.h"

#include <elf.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_SIZE (1 << 16)
#define MANY 20000

struct entry {
    struct entry *next;
    struct entry *previous;
    const void *image;
    uint64_t size;
};

struct {
    uint32_t version;
    uint32_t action;
    struct entry *relevant;
    struct entry *first;
} __jit_debug_descriptor = {.version = 1};

static struct entry *register_object(const void *image, size_t size)
{
    struct entry *entry = calloc(1, sizeof(*entry));
    CHECK(entry);
    *entry = (struct entry){.next = __jit_debug_descriptor.first, .image = image, .size = size};
    if (entry->next)
        entry->next->previous = entry;
    __jit_debug_descriptor.first = entry;
    return entry;
}

static Elf64_Shdr *sections_of(char *image)
{
    return (Elf64_Shdr *)(image + ((Elf64_Ehdr *)image)->e_shoff);
}

static const Elf64_Sym *find_symbol(char *image, const char *name)
{
    const Elf64_Shdr *sections = sections_of(image), *table = sections;
    while (table->sh_type != SHT_SYMTAB)
        table++;
    const Elf64_Sym *symbol = (Elf64_Sym *)(image + table->sh_offset);
    while (strcmp(image + sections[table->sh_link].sh_offset + symbol->st_name, name) != 0)
        symbol++;
    return symbol;
}

/* Copies of the object that claim other addresses. */
static void register_many(const char *image, size_t size, unsigned text_index)
{
    for (size_t i = 1; i <= MANY; i++) {
        char *copy = malloc(size);
        CHECK(copy);
        memcpy(copy, image, size);
        sections_of(copy)[text_index].sh_addr = i * 4096;
        register_object(copy, size);
    }
}

static void scramble(char *image, size_t size, unsigned seed)
{
    for (int i = 0; i < 40; i++)
        image[rand_r(&seed) % size] = (char)rand_r(&seed);
}

static void *keep_changing(void *image)
{
    for (uint32_t count = 0;; count++) {
        memcpy((char *)image + EI_PAD, &count, sizeof(count));
        usleep(100);
    }
    return NULL;
}

static FRAME void block(void)
{
    say_ready();
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    static _Alignas(16) char image[MAX_SIZE];
    const char *mode = argc > 2 ? argv[2] : "";
    FILE *file = fopen(argv[1], "rb");
    CHECK(file);
    size_t size = fread(image, 1, sizeof(image), file);
    CHECK(size > 0 && size < sizeof(image));

    const Elf64_Sym *symbol = find_symbol(image, "jit_outer");
    Elf64_Shdr *text = &sections_of(image)[symbol->st_shndx];
    char *code = mmap(NULL, MAX_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, image + text->sh_offset, text->sh_size);
    CHECK(mprotect(code, MAX_SIZE, PROT_READ | PROT_EXEC) == 0);
    text->sh_addr = (uintptr_t)code;
    void (*outer)(void (*)(void)) = (void (*)(void (*)(void)))(code + symbol->st_value);

    struct entry *entry = register_object(image, size);
    if (strcmp(mode, "many") == 0)
        register_many(image, size, symbol->st_shndx);
    else if (strcmp(mode, "loop") == 0)
        entry->next = entry;
    else if (strcmp(mode, "huge") == 0)
        entry->size = UINT64_MAX / 2;
    else if (strcmp(mode, "unregistered") == 0)
        __jit_debug_descriptor.first = NULL;
    else if (strcmp(mode, "twice") == 0)
        register_object(image, size);
    else if (strcmp(mode, "changing") == 0)
        start_thread("changer", keep_changing, image);
    else if (strcmp(mode, "scramble") == 0)
        scramble(image, size, (unsigned)strtoul(argv[3], NULL, 10));
    outer(block);
    KEEP_FRAME();
    return 0;
}
