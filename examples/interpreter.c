/* The state of a toy interpreter in which two coroutines await each other. See plugin.c. */
#include "interpreter.h"

#include <stdio.h>
#include <unistd.h>

const struct coroutine *all_coroutines;

int main(void)
{
    static const struct call serve = {NULL, "serve", "shop.toy", 40};
    static const struct call checkout = {&serve, "checkout", "shop.toy", 12};
    static const struct call restock = {NULL, "restock", "stock.toy", 7};
    static struct coroutine customer = {NULL, 1, "customer", &checkout, NULL};
    static struct coroutine supplier = {&customer, 2, "supplier", &restock, &customer};
    customer.awaited = &supplier;
    all_coroutines = &supplier;

    puts("ready");
    fflush(stdout);
    for (;;)
        pause();
}
