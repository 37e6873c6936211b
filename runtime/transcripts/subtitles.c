#include "runtime/transcripts/subtitles.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "runtime/inference/utf8.h"

static const double LONGEST_CUE_SECONDS = 7, LONGEST_PAUSE_SECONDS = 0.8;
// A cue stays this long after its last word, as far as the next one allows, so that it can be read.
static const double LINGER_SECONDS = 0.5, SHORTEST_CUE_SECONDS = 0.002;

void begin_subtitles(Subtitles *subtitles) {
  if (subtitles->is_vtt) fputs("WEBVTT\n\n", subtitles->stream);
}

static void print_time(const Subtitles *subtitles, double seconds, const char *after) {
  int64_t time = llround(1000 * seconds);
  fprintf(subtitles->stream, "%02" PRId64 ":%02" PRId64 ":%02" PRId64 "%c%03" PRId64 "%s", time / 3600000,
          time / 60000 % 60, time / 1000 % 60, subtitles->is_vtt ? '.' : ',', time % 1000, after);
}

// SRT has no escapes, but players read <i>, {\an8} and \N as markup, and a line with --> as the next cue's
// times. An invisible word joiner after these bytes keeps them text.
static bool starts_srt_markup(const char *byte, const char *end) {
  return strchr("<{\\", *byte) != NULL || (*byte == '-' && byte + 1 < end && byte[1] == '>');
}

static void print_cue(Subtitles *subtitles, double latest_end) {
  FILE *stream = subtitles->stream;
  if (subtitles->length == 0) return;
  subtitles->end =
      fmax(fmin(subtitles->end + LINGER_SECONDS, latest_end), subtitles->start + SHORTEST_CUE_SECONDS);
  if (!subtitles->is_vtt) fprintf(stream, "%" PRId64 "\n", ++subtitles->cue_count);
  print_time(subtitles, subtitles->start, " --> ");
  print_time(subtitles, subtitles->end, "\n");
  for (const char *byte = subtitles->text, *end = byte + subtitles->length; byte < end; byte++) {
    if (subtitles->is_vtt && strchr("&<>", *byte) != NULL)
      fputs(*byte == '&' ? "&amp;" : *byte == '<' ? "&lt;" : "&gt;", stream);
    else
      fputc(*byte, stream);
    if (!subtitles->is_vtt && starts_srt_markup(byte, end)) fputs("\u2060", stream);
  }
  fputs("\n\n", stream);
  subtitles->length = 0;
}

void end_subtitles(Subtitles *subtitles, double seconds) { print_cue(subtitles, seconds); }

void add_subtitle_word(Subtitles *subtitles, const StapesWord *word) {
  int length = 0, characters = 0;
  for (; word->text[length] != '\0'; length++) characters += length_of_character(word->text[length]) > 0;
  bool fits_line = subtitles->line_characters + 1 + characters <= LINE_CHARACTERS;
  if ((!fits_line && subtitles->lines == CUE_LINES) || word->start - subtitles->end > LONGEST_PAUSE_SECONDS ||
      word->end - subtitles->start > LONGEST_CUE_SECONDS)
    print_cue(subtitles, word->start);
  if (subtitles->length == 0) {
    subtitles->start = fmax(word->start, subtitles->end);
    subtitles->lines = 1;
    subtitles->line_characters = 0;
  } else {
    subtitles->text[subtitles->length++] = fits_line ? ' ' : '\n';
    subtitles->lines += !fits_line;
    subtitles->line_characters = fits_line ? subtitles->line_characters + 1 : 0;
  }
  memcpy(subtitles->text + subtitles->length, word->text, (size_t)length);
  subtitles->length += length;
  subtitles->line_characters += characters;
  subtitles->end = word->end;
}
