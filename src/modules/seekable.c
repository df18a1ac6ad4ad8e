/* libdeflate cannot stop and go on, and zlib is less than half as fast. */
#include "modules/seekable.h"

#include "base/shared_library.h"
#include "base/vector.h"

#if __has_include(<isa-l/igzip_lib.h>)
#include <isa-l/igzip_lib.h>

#define ZLIB_HEADER_SIZE 2
/* What is skipped is inflated into this much memory, which stays in the CPU's cache. */
#define SCRATCH_SIZE (128 * KIB)
/* To go back, we start again from a copy of the inflater's state. Each takes 85 kB. */
#define MOST_MARKS 128
#define LEAST_SPACING (4 * SCRATCH_SIZE)

struct seekable {
    const struct elf_file *file;
    __typeof__(isal_inflate) *inflate;
    size_t size, spacing;
    VECTOR(struct inflate_state *) marks; /* at each multiple of `spacing` that was passed */
    size_t at;                            /* where `state` is */
    struct inflate_state state;
    uint8_t scratch[SCRATCH_SIZE];
};

static void add_mark(struct seekable *stream)
{
    vector_push(&stream->marks,
                memcpy(xmalloc(sizeof(stream->state)), &stream->state, sizeof(stream->state)));
}

struct seekable *seekable_new(const struct elf_file *file, struct span input, size_t size)
{
    const char *why;
    void *library = shared_library_open("libisal.so.2", &why);
    __typeof__(isal_inflate_init) *init = shared_library_function(library, "isal_inflate_init");
    if (!init || input.size <= ZLIB_HEADER_SIZE || MAX(input.size, size) > UINT32_MAX)
        return NULL;
    struct seekable *stream = xcalloc(1, sizeof(*stream));
    stream->file = file;
    stream->inflate = shared_library_function(library, "isal_inflate");
    stream->size = size;
    stream->spacing = MAX(LEAST_SPACING, size / MOST_MARKS);
    init(&stream->state);
    stream->state.next_in = (uint8_t *)input.bytes + ZLIB_HEADER_SIZE;
    stream->state.avail_in = (uint32_t)(input.size - ZLIB_HEADER_SIZE);
    add_mark(stream);
    return stream;
}

void seekable_free(struct seekable *stream)
{
    if (!stream)
        return;
    VECTOR_EACH (mark, &stream->marks)
        free(*mark);
    vector_free(&stream->marks);
    free(stream);
}

static void go_near(struct seekable *stream, size_t offset)
{
    size_t mark = MIN(offset / stream->spacing, stream->marks.count - 1);
    if (stream->at <= offset && stream->at >= mark * stream->spacing)
        return;
    stream->state = *stream->marks.items[mark];
    stream->at = mark * stream->spacing;
}

/* Up to `size` bytes, and not past the next mark. */
static bool advance(struct seekable *stream, uint8_t *output, size_t size)
{
    struct inflate_state *state = &stream->state;
    const uint8_t *from = state->next_in;
    size = MIN(size, stream->spacing - stream->at % stream->spacing);
    state->next_out = output;
    state->avail_out = (uint32_t)size;
    if (stream->inflate(state) != ISAL_DECOMP_OK || state->avail_out) {
        stream->at = SIZE_MAX;
        return false;
    }
    elf_file_forget(stream->file, (struct span){0, (size_t)(state->next_in - from), from});
    stream->at += size;
    if (stream->at == stream->marks.count * stream->spacing)
        add_mark(stream);
    return true;
}

bool seekable_read(struct seekable *stream, size_t offset, void *output, size_t size)
{
    if (offset > stream->size || size > stream->size - offset)
        return false;
    go_near(stream, offset);
    while (stream->at < offset)
        if (!advance(stream, stream->scratch, MIN(offset - stream->at, SCRATCH_SIZE)))
            return false;
    while (stream->at < offset + size)
        if (!advance(stream, (uint8_t *)output + (stream->at - offset), offset + size - stream->at))
            return false;
    return true;
}

#else

struct seekable *seekable_new(UNUSED const struct elf_file *file, UNUSED struct span input,
                              UNUSED size_t size)
{
    return NULL;
}

void seekable_free(UNUSED struct seekable *stream)
{
}

bool seekable_read(UNUSED struct seekable *stream, UNUSED size_t offset, UNUSED void *output,
                   UNUSED size_t size)
{
    return false;
}

#endif
