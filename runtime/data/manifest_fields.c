// From the fields of a table or of JSON to a row, which may be a segment of its file.
#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "runtime/data/manifest_reader.h"

// As data frames write what they lack.
static bool is_absent(const char *field) {
  return field == NULL || field[0] == '\0' || strcasecmp(field, "nan") == 0 || same_string(field, "NA");
}

// In any unit, and as 0:01.5 too.
static bool is_later_than_zero(const char *field) {
  return field != NULL && field[0] != '-' && strpbrk(field, "123456789") != NULL;
}

static uint64_t hash_field(const char *field) {
  return is_absent(field) ? 0 : XXH3_64bits(field, strlen(field));
}

// The row before has not yet gone to a sink.
static void refuse_last_row(ManifestReader *reader, const char *problem) {
  ManifestRow *last = &reader->rows->items[reader->rows->count - 1];
  if (last->problem == NULL) *last = (ManifestRow){last->location, .problem = problem};
}

// Rows that share a file are mostly parts of it. One without an offset would silently get the whole, and one
// without a duration the later parts too. Returns the fault of such a row, and gives it to the row before
// too, if that is one.
static const char *check_shared_file(ManifestReader *reader, const char *const *fields,
                                     const Segment *segment) {
  static const char runs_on[] =
      "the row has no duration, though its neighbour is a later segment of the same file";
  PathRun before = reader->run, *run = &reader->run;
  *run = (PathRun){hash_field(fields[FIELD_PATH]), hash_field(fields[FIELD_START]), segment != NULL,
                   segment != NULL ? segment->start : NAN, segment != NULL && segment->end == 0};
  if (run->path != before.path || reader->rows->count == 0) return NULL;
  run->has_segment |= before.has_segment;
  if (before.takes_the_rest && before.offset < run->offset) refuse_last_row(reader, runs_on);
  if (run->takes_the_rest && run->offset < before.offset) return runs_on;
  if (!run->has_segment && run->start == before.start) return NULL;
  const char *problem =
      run->has_segment
          ? "the row has no offset, though its neighbour is a segment of the same file; give one, even if it "
            "is 0"
          : "the row and its neighbour start at different places in one file; for a segment, name its "
            "start 'offset' and its length 'duration', both in seconds";
  if (reader->rows->items[reader->rows->count - 1].place == reader->place) refuse_last_row(reader, problem);
  return segment != NULL ? NULL : problem;
}

// The parts of a file need not be neighbours. But these rows may also be meant as they are read.
static void warn_of_parts(ManifestReader *reader, const char *const *fields, const Segment *segment) {
  if (reader->has_warned_of_parts) return;
  const char *start = fields[FIELD_START];
  bool ignores_start = segment == NULL && is_later_than_zero(start);
  if (!ignores_start && !(segment != NULL && segment->start > 0 && segment->end == 0)) return;
  reader->has_warned_of_parts = true;
  report_warning(
      reader->diagnostics, reader->location, "%s",
      ignores_start
          ? "a start is not read, so this row and any like it get the whole file; for a segment, name its "
            "start 'offset' and its length 'duration', both in seconds"
          : "the row has an offset and no duration, so it and any like it get all the rest of the file");
}

// Without an offset the duration is only a hint, so it may be anything.
void add_fields(ManifestReader *reader, const char *const *fields) {
  const char *duration = fields[FIELD_DURATION], *offset = fields[FIELD_OFFSET];
  NewRow row = {fields[FIELD_PATH], fields[FIELD_TRANSCRIPT],
                .seconds = duration != NULL ? parse_decimal(duration) : NAN};
  double start = is_absent(offset) ? 0 : parse_decimal(offset);
  Segment segment = {start, row.seconds > 0 ? start + row.seconds : 0, .may_outlast_file = start == 0};
  if (!is_absent(offset)) row.segment = &segment;
  const char *problem =
      row.path[0] == '\0' ? "the row has no PATH" : check_shared_file(reader, fields, row.segment);
  if (problem != NULL)
    add_bad_row(reader, "%s", problem);
  else if (!(start >= 0) || isinf(segment.end))
    add_bad_row(reader, "the offset '%.40s' is not a number of seconds from 0 up", offset);
  else if (row.segment != NULL && isnan(row.seconds) && !is_absent(duration))
    add_bad_row(reader, "the segment's duration '%.40s' is not a number of seconds", duration);
  else if (row.segment != NULL && segment.end == 0 && is_later_than_zero(fields[FIELD_END]))
    add_bad_row(reader, "the segment's end is not read; name its length 'duration', in seconds");
  else {
    warn_of_parts(reader, fields, row.segment);
    add_manifest_row(reader, row);
  }
}
