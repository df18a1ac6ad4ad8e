/* For a host that has no vector code of its own here. */
#include "runtimes/stack_search/scan/word_filter.h"

const struct word_scanner *fastest_word_scanner(void)
{
    return &portable_word_scanner;
}
