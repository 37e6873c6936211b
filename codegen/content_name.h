#pragma once

#include "base/text.h"

// 32 hexadecimal digits that stand for the text.
const char *content_name(Arena *arena, const char *text);
const char *content_name_of_bytes(Arena *arena, const void *bytes, size_t length);
