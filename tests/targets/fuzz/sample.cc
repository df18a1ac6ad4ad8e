// The seeds of the `elf` fuzzer are made of this: a little of all that is read from a module.
struct record {
    long first;
    struct {
        unsigned flag : 1, bits : 5;
    } inner;
    union {
        int either;
        char other;
    };
};
typedef record alias;

namespace space
{
struct type {
    __attribute__((always_inline)) static int inlined(void (*callback)(), alias *value)
    {
        callback();
        return value->inner.bits;
    }
};
} // namespace space

extern "C" int entry(void (*callback)(), alias *value)
{
    return space::type::inlined(callback, value) + space::type::inlined(callback, value + 1);
}

long mangled(void (*callback)(), unsigned size)
{
    callback();
    auto *room = static_cast<volatile char *>(__builtin_alloca(size));
    room[0] = 1;
    return room[0];
}
