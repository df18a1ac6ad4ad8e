#!/usr/bin/env bash
# A part of shop.py. It writes more than a pipe holds, whatever the size of a page.

print_items() {
    printf '%-2000s\n' {1..1000}
}

print_items
