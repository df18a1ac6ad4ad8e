/* The word filter on x86-64 hosts. */
#include "runtimes/stack_search/scan/word_filter.h"

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define LANES 4

/* AVX2 compares only signed numbers, so both sides have their top bit flipped. */
struct vector_range {
    __m256i start;
    __m256i size;
};

AVX2 static struct vector_range spread(uint64_t start, uint64_t size)
{
    uint64_t top = UINT64_C(1) << 63;
    return (struct vector_range){_mm256_set1_epi64x((int64_t)(start ^ top)),
                                 _mm256_set1_epi64x((int64_t)(size ^ top))};
}

AVX2 static __m256i within(__m256i words, const struct vector_range *range)
{
    return _mm256_cmpgt_epi64(range->size, _mm256_sub_epi64(words, range->start));
}

AVX2 static __m256i load(const uint8_t *bytes, size_t index)
{
    return _mm256_loadu_si256((const __m256i_u *)(bytes + index * sizeof(uint64_t)));
}

AVX2 static bool any_avx2(const uint8_t *bytes, size_t count, struct address_range range)
{
    struct vector_range wanted = spread(range.start, range.end - range.start);
    size_t at = 0;
    for (; at + 4 * LANES <= count; at += 4 * LANES) {
        __m256i hits =
            (within(load(bytes, at), &wanted) | within(load(bytes, at + 4), &wanted)) |
            (within(load(bytes, at + 8), &wanted) | within(load(bytes, at + 12), &wanted));
        if (!_mm256_testz_si256(hits, hits))
            return true;
    }
    return portable_word_scanner.any(bytes + at * sizeof(uint64_t), count - at, range);
}

AVX2 static size_t select_avx2(const uint8_t *bytes, size_t count, const struct word_filter *filter,
                               uint16_t *indexes)
{
    _Static_assert(FILTER_RANGES == 4, "the loop is unrolled");
    struct vector_range ranges[FILTER_RANGES];
    for (size_t i = 0; i < FILTER_RANGES; i++)
        ranges[i] = spread(filter->start[i], filter->size[i]);
    __m256i mask = _mm256_set1_epi64x((int64_t)filter->mask);

    // Hits are gathered 64 words at a time, since a branch on each vector would be mispredicted.
    size_t found = 0, at = 0;
    while (at + LANES <= count) {
        size_t first = at;
        uint64_t bits = 0;
        for (; at < first + 64 && at + LANES <= count; at += LANES) {
            __m256i words = load(bytes, at) & mask;
            __m256i hits = (within(words, &ranges[0]) | within(words, &ranges[1])) |
                           (within(words, &ranges[2]) | within(words, &ranges[3]));
            bits |= (uint64_t)_mm256_movemask_pd(_mm256_castsi256_pd(hits)) << (at - first);
        }
        for (; bits; bits &= bits - 1)
            indexes[found++] = (uint16_t)(first + __builtin_ctzll(bits));
    }
    size_t more = portable_word_scanner.select(bytes + at * sizeof(uint64_t), count - at, filter,
                                               indexes + found);
    for (; more > 0; more--)
        indexes[found++] += at;
    return found;
}

const struct word_scanner *fastest_word_scanner(void)
{
    static const struct word_scanner avx2 = {any_avx2, select_avx2};
    return __builtin_cpu_supports("avx2") ? &avx2 : &portable_word_scanner;
}
