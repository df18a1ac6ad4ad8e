#include "runtimes/hotspot/jvm.h"

#define MAX_SYMBOL_LENGTH 1024
#define FIRST_WITHOUT_ZERO_BYTES 20
#define LAST_BYTE_IS_BELOW 192

static size_t read_symbol(struct jvm *jvm, uint64_t symbol, char text[MAX_SYMBOL_LENGTH])
{
    size_t length = MIN(remote_get(&jvm->vm, symbol, SYMBOL_LENGTH), MAX_SYMBOL_LENGTH);
    // Java's form of UTF-8 has no zero byte, so one shows that this is no symbol.
    bool is_sound =
        memory_read(jvm->vm.memory, remote_address(&jvm->vm, symbol, SYMBOL_TEXT), text, length) &&
        !memchr(text, 0, length);
    return is_sound ? length : 0;
}

const char *jvm_symbol(struct jvm *jvm, uint64_t symbol)
{
    char text[MAX_SYMBOL_LENGTH];
    size_t length = read_symbol(jvm, symbol, text);
    return length ? arena_strndup(&jvm->arena, text, length) : NULL;
}

bool jvm_symbol_is(struct jvm *jvm, uint64_t symbol, const char *wanted)
{
    char text[MAX_SYMBOL_LENGTH];
    size_t length = strlen(wanted);
    return read_symbol(jvm, symbol, text) == length && !memcmp(text, wanted, length);
}

uint64_t jvm_pool_symbol(struct jvm *jvm, uint64_t pool, uint64_t index)
{
    return index ? remote_word(&jvm->vm, pool + remote_size(&jvm->vm, POOL_HEADER) + index * WORD)
                 : 0;
}

uint8_t jvm_stream_byte(struct jvm_stream *stream)
{
    uint8_t byte = 0;
    stream->has_failed |= !memory_read(stream->jvm->vm.memory, stream->at++, &byte, 1);
    return stream->has_failed ? 0 : byte;
}

uint32_t jvm_stream_unsigned(struct jvm_stream *stream)
{
    uint32_t sum = 0, bias = stream->jvm->major >= FIRST_WITHOUT_ZERO_BYTES;
    for (unsigned shift = 0; shift <= 24; shift += 6) {
        uint32_t byte = jvm_stream_byte(stream);
        stream->has_failed |= byte < bias;
        sum += (byte - bias) << shift;
        if (byte < LAST_BYTE_IS_BELOW)
            break;
    }
    return stream->has_failed ? 0 : sum;
}

int32_t jvm_stream_signed(struct jvm_stream *stream)
{
    uint32_t value = jvm_stream_unsigned(stream);
    return (int32_t)(value >> 1 ^ -(value & 1));
}
