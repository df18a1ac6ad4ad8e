/* Text from the target is any bytes. These make it inert where it is going. */
#pragma once

#include "base/text.h"

/*
 * For a terminal: control characters, direction overrides and bytes that are not UTF-8 become
 * \xNN or \uNNNN. Returns how many characters were added.
 */
size_t text_add_inert(struct text *text, const char *string);

/* A quoted JSON string, or null for NULL. A byte that is not UTF-8 becomes the characters \xNN. */
void text_add_json(struct text *text, const char *string);

/* The columns that text_add_inert would take. */
size_t printed_width(const char *string);
