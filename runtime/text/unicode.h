// Lines of text as people save them, and the normalization of transcripts.
#pragma once

#include <stdint.h>

#include "base/text.h"

// Cuts the next line, which may end in LF, CRLF or CR, from the front of `*rest`. NULL when none is left.
char *next_line(char **rest);

// Steps over one character. Negative if the text is not UTF-8 there.
int32_t take_character(const char **text);

bool is_utf8(const char *text);

// The bytes of the character that valid UTF-8 starts with.
int character_length(const char *text);

// The first character of valid UTF-8, for messages: 'é' (U+00E9).
char *describe_character(Arena *arena, const char *text);

// Whether valid UTF-8 starts with what \w matches in Python: a letter, a number or an underscore.
bool is_word_character(const char *text);

// Unicode's White_Space.
bool is_white_space(int32_t character);

// With U+FFFD for each run of bytes that is not UTF-8.
char *repair_utf8(Arena *arena, const char *text);

bool is_normalization_form(const char *form);

// Both take valid UTF-8.
char *apply_normalization_form(Arena *arena, const char *form, const char *text);
char *lower_case(Arena *arena, const char *text);

// TensorFlowASR's steps, in its order: delete U+2047; apply the form; turn control and format characters into
// spaces; delete <unk> and <pad>; collapse runs of spaces; lower-case; trim. Takes valid UTF-8.
char *normalize_transcript(Arena *arena, const char *form, bool keep_format_characters, const char *text);

// With one space for each run of spaces and ASCII control characters, and none at the ends.
char *as_one_line(Arena *arena, const char *text);

// In NFKC and lower case, without format characters, and with spaces for punctuation and symbols. An
// apostrophe between letters stays. Takes valid UTF-8.
char *bare_words(Arena *arena, const char *text);
