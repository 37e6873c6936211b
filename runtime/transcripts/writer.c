#include "runtime/transcripts/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/mman.h>

#include "runtime/transcripts/json_text.h"

enum { JSON_VERSION = 1 };

// In memory after all, where no folder can be written.
static FILE *open_spool(void) {
  FILE *spool = tmpfile();
  return spool != NULL ? spool : fdopen(memfd_create("transcript", MFD_CLOEXEC), "w+");
}

static void restart_spool(TranscriptWriter *writer, FILE *spool) {
  if (fseek(spool, 0, SEEK_SET) != 0 || ferror(spool)) writer->failure = errno;
}

// Prints the spool's first bytes.
static void print_spool(TranscriptWriter *writer, FILE *spool, long bytes) {
  restart_spool(writer, spool);
  for (int byte = 0; bytes > 0 && (byte = getc(spool)) != EOF; bytes--) putc(byte, writer->stream);
}

static bool has_subtitles(const TranscriptWriter *writer) {
  return writer->format == FORMAT_SRT || writer->format == FORMAT_VTT;
}

bool open_transcript_writer(TranscriptWriter *writer) {
  bool is_json = writer->format == FORMAT_JSON;
  if (is_json || writer->lists_hypotheses) {
    writer->text = open_spool();
    writer->tokens = writer->text != NULL ? open_spool() : NULL;
    writer->segments = writer->tokens != NULL ? open_spool() : NULL;
    if (writer->segments == NULL) return false;
  }
  if (is_json) fprintf(writer->stream, "{\"version\": %d, \"files\": [", JSON_VERSION);
  writer->subtitles = (Subtitles){writer->stream, .is_vtt = writer->format == FORMAT_VTT};
  begin_subtitles(&writer->subtitles);
  return true;
}

static void end_json_file(const TranscriptWriter *writer) {
  if (writer->file_count > 0) fputs(writer->hypothesis_count > 0 ? "\n  ]}" : "}", writer->stream);
}

bool close_transcript_writer(TranscriptWriter *writer) {
  if (writer->format == FORMAT_JSON) {
    end_json_file(writer);
    fputs("\n]}\n", writer->stream);
  }
  if (writer->text == NULL) return true;
  fclose(writer->text);
  fclose(writer->tokens);
  fclose(writer->segments);
  errno = writer->failure;
  return errno == 0;
}

void begin_transcript(TranscriptWriter *writer, const char *path) {
  if (writer->format == FORMAT_JSON) {
    end_json_file(writer);
    print_json_string(writer->stream, writer->file_count > 0 ? ",\n {\"path\": " : "\n {\"path\": ", path);
    fputs(",\n  \"words\": [", writer->stream);
  }
  writer->file_count++;
  writer->word_count = writer->hypothesis_count = 0;
  if (writer->text == NULL) return;
  restart_spool(writer, writer->text);
  restart_spool(writer, writer->tokens);
  restart_spool(writer, writer->segments);
}

static void write_json(TranscriptWriter *writer, const StapesTranscript *piece) {
  for (const StapesWord *word = piece->words; word < piece->words + piece->word_count; word++) {
    print_json_string(writer->stream,
                      writer->word_count++ > 0 ? ",\n   {\"text\": " : "\n   {\"text\": ", word->text);
    fprintf(writer->stream, ", \"start\": %.3f, \"end\": %.3f, \"confidence\": %.4f}", word->start, word->end,
            word->confidence);
  }
  for (int32_t index = 0; index < piece->token_count; index++)
    fprintf(writer->tokens, "%s%" PRId32, ftell(writer->tokens) > 0 ? ", " : "", piece->tokens[index].id);
  print_json_text(writer->text, piece->text);
}

static void write_json_segments(FILE *spool, Segments segments) {
  for (int32_t index = 0; index < segments.count; index++) {
    const StapesSegment *segment = &segments.items[index];
    print_json_string(spool, ftell(spool) > 0 ? ",\n   {\"text\": " : "\n   {\"text\": ", segment->text);
    fprintf(spool, ", \"start\": %.3f, \"end\": %.3f}", segment->start, segment->end);
  }
}

// A segment starts a cue.
static void write_subtitles(Subtitles *subtitles, const StapesTranscript *piece, Segments segments) {
  for (int32_t index = 0, segment = 0; index < piece->word_count; index++) {
    if (segment < segments.count && segments.items[segment].first_word == index)
      end_subtitles(subtitles, segments.items[segment++].start);
    add_subtitle_word(subtitles, &piece->words[index]);
  }
}

void write_transcript(TranscriptWriter *writer, const StapesTranscript *piece, Segments segments) {
  if (writer->text != NULL) writer->shared_bytes = ftell(writer->text);
  writer->score = piece->score;
  if (writer->format == FORMAT_JSON) write_json(writer, piece);
  if (writer->format == FORMAT_JSON) write_json_segments(writer->segments, segments);
  if (writer->format == FORMAT_TEXT) fputs(piece->text, writer->text != NULL ? writer->text : writer->stream);
  if (has_subtitles(writer)) write_subtitles(&writer->subtitles, piece, segments);
  fflush(writer->stream);
}

static void print_json_score(FILE *stream, double score) {
  if (isfinite(score))
    fprintf(stream, "\"score\": %.4f", score);
  else
    fputs("\"score\": null", stream);
}

void end_transcript(TranscriptWriter *writer, double seconds, const char *language) {
  FILE *stream = writer->stream;
  if (has_subtitles(writer)) end_subtitles(&writer->subtitles, seconds);
  if (writer->format == FORMAT_TEXT && !writer->lists_hypotheses) fputc('\n', stream);
  if (writer->format == FORMAT_JSON) {
    fputs(writer->word_count > 0 ? "\n  ],\n  \"text\": \"" : "],\n  \"text\": \"", stream);
    print_spool(writer, writer->text, ftell(writer->text));
    fputs("\",\n  \"tokens\": [", stream);
    print_spool(writer, writer->tokens, ftell(writer->tokens));
    if (language != NULL) {
      fputs("],\n  \"segments\": [", stream);
      print_spool(writer, writer->segments, ftell(writer->segments));
      print_json_string(stream, "],\n  \"language\": ", language);
    }
    fprintf(stream, "%s,\n  \"seconds\": %.3f, ", language != NULL ? "" : "]", seconds);
    print_json_score(stream, writer->score);
  }
  fflush(stream);
}

void write_hypothesis(TranscriptWriter *writer, const StapesTranscript *piece) {
  FILE *stream = writer->stream;
  int64_t rank = ++writer->hypothesis_count;
  if (writer->format == FORMAT_JSON) {
    fputs(rank == 1 ? ",\n  \"n_best\": [\n   {\"text\": \"" : ",\n   {\"text\": \"", stream);
    print_spool(writer, writer->text, writer->shared_bytes);
    print_json_text(stream, piece->text);
    fputs("\", ", stream);
    print_json_score(stream, piece->score);
    fputc('}', stream);
  } else {
    fprintf(stream, "%" PRId64 "\t%.4f\t", rank, piece->score);
    print_spool(writer, writer->text, writer->shared_bytes);
    fprintf(stream, "%s\n", piece->text);
  }
}
