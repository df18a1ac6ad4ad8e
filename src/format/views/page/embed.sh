#!/bin/sh
# embed.sh PAGE STYLE SCRIPT...: prints the page as two C strings, split where the report goes.
set -eu
page=$1 style=$2
shift 2

as_string() {
    echo "const char $1[] ="
    sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/'
    echo ';'
}

{
    sed '/^STYLE$/,$d' "$page"
    cat "$style"
    sed '1,/^STYLE$/d; /^DATA$/,$d' "$page"
} | as_string html_page_start
{
    sed '1,/^DATA$/d; /^SCRIPT$/,$d' "$page"
    cat "$@"
    sed '1,/^SCRIPT$/d' "$page"
} | as_string html_page_end
