#include "remote/record.h"

static bool read_place(struct memory *memory, uint64_t address, struct field_place place,
                       uint64_t *value)
{
    uint8_t bytes[sizeof(*value)];
    struct span copy = {.size = MIN(place.size, sizeof(bytes)), .bytes = bytes};
    bool is_read = address && copy.size && memory_read(memory, address, bytes, copy.size);
    place.offset = 0;
    *value = is_read ? place_value(place, copy) : 0;
    return is_read;
}

bool remote_read(const struct remote *remote, uint64_t base, unsigned field, uint64_t *value)
{
    return read_place(remote->memory, remote_address(remote, base, field),
                      remote->layout->at[field], value);
}

uint64_t remote_get(const struct remote *remote, uint64_t base, unsigned field)
{
    uint64_t value;
    remote_read(remote, base, field, &value);
    return value;
}

int64_t remote_get_signed(const struct remote *remote, uint64_t base, unsigned field)
{
    uint64_t size = remote_size(remote, field), value = remote_get(remote, base, field);
    uint64_t sign = size && size < sizeof(value) ? UINT64_C(1) << (8 * size - 1) : 0;
    return (int64_t)((value ^ sign) - sign);
}

uint64_t remote_static(const struct remote *remote, unsigned field)
{
    uint64_t value;
    read_place(remote->memory, remote_constant(remote, field), remote->layout->at[field], &value);
    return value;
}

uint64_t remote_word(const struct remote *remote, uint64_t address)
{
    uint64_t value;
    return address && memory_read_u64(remote->memory, address, &value) ? value : 0;
}

uint64_t remote_chain(const struct remote *remote, uint64_t base, const unsigned *fields,
                      size_t count)
{
    for (size_t i = 0; i < count; i++)
        base = remote_get(remote, base, fields[i]);
    return base;
}
