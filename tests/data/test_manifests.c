#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text_file.h"
#include "runtime/data/audio_path.h"
#include "tests/runtime/support.h"

// The rows, or the error.
static const char *rows_in(const char *path) {
  Manifest manifest = {0};
  if (!read_manifest(test_arena, path, &manifest, &test_diagnostics)) return take_messages();
  Text text = text_create(test_arena);
  for (const ManifestRow *row = manifest.items; row < manifest.items + manifest.count; row++)
    if (row->problem != NULL)
      text_print(&text, "%d: %s;", row->location.line, row->problem);
    else if (row->place->segment.start > 0 || row->place->segment.end > 0)
      text_print(&text, "%s[%g-%g/%d]|%s;", row->path, row->place->segment.start, row->place->segment.end,
                 row->place->segment.channel, row->transcript);
    else
      text_print(&text, "%s|%g|%s;", row->path, row->seconds, row->transcript);
  return text.bytes;
}

static const char *rows_of(const char *manifest) {
  put_text("m.tsv", manifest);
  return rows_in("m.tsv");
}

static void manifests_may_be_saved_any_way(void **state) {
  (void)state;
  const char *forms[] = {
      HEADER "a b.wav\t1.5\tsay \"hi\nc.wav\t2\t\n",
      "\xef\xbb\xbfPATH\tDURATION\tTRANSCRIPT\r\na b.wav\t1.5\tsay \"hi\r\n\r\n\t\t\r\nc.wav\t2\t",
      "PATH\tDURATION\tTRANSCRIPT\ra b.wav \t 1,5\tsay \"hi\t\rc.wav\t2\t\r",
      "My corpus\n\nspeaker\tTranscript\tduration\tpath\nx\tsay \"hi\t1.5\ta b.wav\ny\t\t2\tc.wav\n",
      "\"PATH\"\t\"DURATION\"\t\"TRANSCRIPT\"\n\"a b.wav\"\t\"1.5\"\t\"say \"\"hi\"\nc.wav\t2\t\"\"\n",
      "a b.wav\t1.5\tsay \"hi\nc.wav\t2\t\n",
      HEADER "a b.wav\t1.5\tsay \"hi\n\xef\xbb\xbftext\tpath\tduration\n\tc.wav\t2\n\x1a",
      "wav_filename,wav_filesize,transcript,duration\na b.wav,9,\"say \"\"hi\",1.5\nc.wav,9,,2\n",
      "Corpus, 2024, final\n,,\nFile Name, Duration, Transcription,,\na b.wav, \"1,5\", say "
      "\"hi,,\nc.wav,2,,,\n",
      "sep=;\r\nPATH;DURATION;TRANSCRIPT\r\na b.wav;1,5;\"say \"\"hi\"\r\n;;\r\nc.wav;2;\r\n",
      "a b.wav;1,5;say \"hi\nc.wav;2;\n",
      "path|text|duration\na b.wav|say \"hi|1.5\nc.wav||2\n",
      "{\"audio_filepath\": \"a b.wav\", \"duration\": 1.5, \"text\": \"say \\\"hi\"}\r\n\r\n"
      "{\"Text\":\"\",\"words\":[{\"text\":\"x\"},1e-3],\"offset\":null,\"DURATION\":\"2\",\"path\":"
      "\"\\u0063.wav\"}",
      "[\n {\n  \"audio\": {\"bytes\": null, \"path\": \"a b.wav\"},\n  \"duration\": 15e-1,\n"
      "  \"sentence\": \"say \\\"hi\"\n }, {\"file_name\": \"c.wav\", \"text\": \"\", \"duration\": 2}\n]\n",
  };
  const char *expected = "a b.wav|1.5|say \"hi;c.wav|2|;";
  for (int index = 0; index < COUNT_OF(forms); index++) assert_string_equal(rows_of(forms[index]), expected);
  Text utf16 = text_create(test_arena);
  text_append(&utf16, "\xff\xfe", 2);
  for (const char *letter = forms[0]; *letter != '\0'; letter++) text_append(&utf16, (char[]){*letter, 0}, 2);
  assert_true(write_file(test_arena, "m.tsv", utf16.bytes, utf16.length));
  assert_string_equal(rows_in("m.tsv"), expected);
  char *big_endian = arena_allocate(test_arena, utf16.length);
  swab(utf16.bytes, big_endian, (ssize_t)utf16.length);
  assert_true(write_file(test_arena, "m.tsv", big_endian, utf16.length));
  assert_string_equal(rows_in("m.tsv"), expected);
}

static void bad_manifests_say_why(void **state) {
  (void)state;
  assert_contains(rows_in("m.tsv"), "m.tsv: error: cannot read the manifest: No such file");
  assert_contains(rows_of(""), "the manifest has no rows");
  assert_contains(rows_of("PATH DURATION TRANSCRIPT\na.wav 1 x\n"), "separated by tabs");
  assert_true(write_file(test_arena, "m.tsv", "P\0A\0T\0H\0", 8));
  assert_contains(rows_in("m.tsv"), "not a text file in UTF-8, or in UTF-16 with a byte-order mark");
  assert_true(write_file(test_arena, "m.tsv", "\xff\xfeP\0A", 5));
  assert_contains(rows_in("m.tsv"), "starts as UTF-16 does, but is damaged");
  assert_contains(rows_of(format_string(test_arena, HEADER "a.wav\t1\t%*s\n", TEXT_LOOKAHEAD, "x")),
                  "m.tsv:2: error: cannot read the manifest: this line is longer than 1 MiB");
  assert_contains(rows_in("."), "the folder has no wav.scp, metadata.csv");
  assert_contains(rows_of("a.wav\t?\tnot a title\nb.wav\t1\tx\n"), "must start with the header");
  assert_string_equal(rows_of("a.wav\t\tx\n"), "a.wav|0|x;");
  assert_string_equal(rows_of("a.wav,0,x\n"), "a.wav|0|x;");
  assert_contains(rows_of(HEADER), "the manifest has no rows");
  assert_string_equal(rows_of(HEADER "\na.wav\t1\n\t1\tx\nb.wav\t1\tcaf\xe9\nc.wav\tnan\t\"a\" or \"b\"\n"),
                      "3: the row has 2 of the 3 tab-separated columns;4: the row has no PATH;"
                      "5: the row is not UTF-8; save the manifest in that encoding;c.wav|0|\"a\" or \"b\";");
}

static void quotes_and_separators_never_join_or_cut_rows(void **state) {
  (void)state;
  assert_string_equal(rows_of("path\tsentence\tvotes\na\t\"so\t1\nb\the said\"\t2\n"),
                      "a|0|\"so;b|0|he said\";");
  assert_string_equal(rows_of("path,text\na.wav,\"so\nb.wav,he said\"\n"), "a.wav|0|\"so;b.wav|0|he said\";");
  assert_string_equal(rows_of("path,text,duration\na.wav,\"two,\r\nlines\",1\nb.wav\n"),
                      "a.wav|1|two,\r\nlines;4: the row has 1 of the 3 comma-separated columns;");
  assert_string_equal(rows_of("path,text\na.wav,well, \"yes\", no,,\n"), "a.wav|0|well, \"yes\", no;");
  assert_contains(rows_of("path,text,speaker\na.wav,well, yes,7\n"),
                  "2: the row has 4 comma-separated columns and the header 3");
  assert_contains(rows_of("path,duration,text\na.wav,1,5,yes\n"), "2: the row has 4 comma-separated");
  assert_string_equal(rows_of("path,text\na.aiff,\"so\nb.aiff,he said\"\n"),
                      "a.aiff|0|\"so;b.aiff|0|he said\";");
}

static void a_title_may_speak_of_audio_files(void **state) {
  (void)state;
  const char *titles[] = {"Recordings (.wav files),,", "Corpus,,\nAll audio is 8 kHz .wav,,",
                          "Recordings (.wav),,second draft", "Our .flac files,2024,draft"};
  for (int index = 0; index < COUNT_OF(titles); index++)
    assert_string_equal(
        rows_of(format_string(test_arena, "%s\npath,duration,text\na.wav,1,x\n", titles[index])),
        "a.wav|1|x;");
}

static void notes_beside_a_table_are_no_transcript(void **state) {
  (void)state;
  assert_string_equal(rows_of("path,text,\na.wav,yes,listen again\nb.wav,no,\n"), "a.wav|0|yes;b.wav|0|no;");
  assert_string_equal(rows_of("path,text,\na.wav,hello, world\nb.wav,\"no\", loud\n"),
                      "a.wav|0|hello, world;b.wav|0|no;");
  const char *padded[] = {"path | text |\na.wav | yes | loud\n", "path|text|\na.wav|yes| loud\n",
                          "path ; text ;\na.wav ; yes ; loud\n", "path, text,\na.wav, \"yes\", loud\n"};
  for (int index = 0; index < COUNT_OF(padded); index++)
    assert_string_equal(rows_of(padded[index]), "a.wav|0|yes;");
  assert_string_equal(rows_of("a.wav\t1\tyes\t\nb.wav\t2\tno\tlisten again\n"), "a.wav|1|yes;b.wav|2|no;");
}

static void json_rows_fail_one_by_one(void **state) {
  (void)state;
  assert_string_equal(
      rows_of("{\"path\": \"a\", \"text\": \"\\ud83d\\ude00 \\u00e9\\/\", \"duration\": NaN}\n"
              "{\"path\": \"b\", \"text\": \"cut\n{\"path\": \"b\", \"text\": \"cut\"\n"
              "{\"path\": \"C:\\data\"}\n{\"path\": \"d\", \"text\": null}\n{\"text\": \"e\"}\n"
              "{\"path\": \"f\", \"text\": \"\\ud83d\"}\n{'path': 1}\n{\"path\": \"g\", \"text\": 42}\n"
              "{\"path\": \"h\", \"text\": None}\n"),
      "a|0|\U0001f600 \u00e9/;2: the row is not JSON: expected a closing quote;"
      "3: the row is not JSON: expected a comma or a closing brace;"
      "4: the row is not JSON: expected an escape such as \\\\ or \\u00e9 at '\\data\"}';"
      "5: the row has no text, transcript, transcription or sentence;"
      "6: the row has no audio_filepath, file_name or path;"
      "7: the row is not UTF-8; save the manifest in that encoding;"
      "8: the row is not JSON: expected a key in double quotes at ''path': 1}';g|0|42;"
      "10: the row has no text, transcript, transcription or sentence;");
}

static void an_offset_makes_a_segment(void **state) {
  (void)state;
  assert_string_equal(
      rows_of("{\"audio_filepath\": \"a\", \"offset\": 2.5, \"duration\": 1, \"text\": \"x\"}"),
      "a[2.5-3.5/0]|x;");
  assert_string_equal(
      rows_of("path;offset;duration;text\na;0;1,5;x\na;2,5;;x\nb;;?;x\na;-1;1;x\na;1;0:02;x\n"),
      "a[0-1.5/0]|x;a[2.5-0/0]|x;b|0|x;5: the offset '-1' is not a number of seconds from 0 up;"
      "6: the segment's duration '0:02' is not a number of seconds;");
}

static void a_part_of_a_file_never_gets_the_whole(void **state) {
  (void)state;
  const char *lacks =
      "the row has no offset, though its neighbour is a segment of the same file; give one, even if it is 0";
  assert_string_equal(rows_of("path,offset,text\na,,x\na,2,y\na,NaN,z\nb,,x\nb,,y\n"),
                      format_string(test_arena, "2: %s;a[2-0/0]|y;4: %s;b|0|x;b|0|y;", lacks, lacks));
  const char *tables[] = {"path,start,end,text\na,0,1,x\na,1,2,y\n", "path,Offset (s),text\na,0,x\na,1,y\n"};
  for (int index = 0; index < COUNT_OF(tables); index++) {
    assert_contains(rows_of(tables[index]), "2: the row and its neighbour start at different places");
    assert_contains(rows_of(tables[index]), "3: the row and its neighbour start at different places");
  }
  // Clips that were cut from a recording, one of them twice.
  assert_string_equal(rows_of("path,begin_time,text\na,0,x\nb,1,y\nb,1,y\n"), "a|0|x;b|0|y;b|0|y;");
}

static void a_segment_never_takes_in_later_ones(void **state) {
  (void)state;
  const char *runs_on = "the row has no duration, though its neighbour is a later segment of the same file";
  assert_string_equal(
      rows_of("path,offset,duration,text\na,0,,x\na,2,1,y\na,1,0,z\nb,0,1,x\nb,1,,y\n"),
      format_string(test_arena, "2: %s;a[2-3/0]|y;4: %s;b[0-1/0]|x;b[1-0/0]|y;", runs_on, runs_on));
  assert_contains(take_messages(), "m.tsv:6: warning: the row has an offset and no duration");
  const char *manifests[] = {"path,offset,end,text\na,0,0.5,x\n", "path,offset,Duration (s),text\na,0,1,x\n",
                             "\n{\"path\": \"a\", \"offset\": 1, \"stop_ms\": 2000, \"text\": \"x\"}"};
  for (int index = 0; index < COUNT_OF(manifests); index++)
    assert_contains(rows_of(manifests[index]), "2: the segment's end is not read");
  assert_string_equal(rows_of("path,offset,duration,end,text\na,1,2,3,x\nb,0,,-1,y\n"), "a[1-3/0]|x;b|0|y;");
  assert_string_equal(take_messages(), "");
}

static void an_unread_start_draws_one_warning(void **state) {
  (void)state;
  assert_string_equal(rows_of("path,start,text\na,0.0,x\nb,0:01,y\na,2,z\n"), "a|0|x;b|0|y;a|0|z;");
  const char *messages = take_messages();
  assert_contains(messages, "m.tsv:3: warning: a start is not read");
  assert_null(strstr(messages, "m.tsv:4"));
}

static void digits_may_be_grouped(void **state) {
  (void)state;
  assert_string_equal(
      rows_of("path|offset|text\na|1,234.5|\na|1.234,5|\na|1\u00a0234,5|\nb|1,234|\na|1,5.5|\n"),
      "a[1234.5-0/0]|;a[1234.5-0/0]|;a[1234.5-0/0]|;b[1.234-0/0]|;"
      "6: the offset '1,5.5' is not a number of seconds from 0 up;");
}

static void kaldi_folders_are_joined_by_id(void **state) {
  (void)state;
  put_text("k/wav.scp",
           "\xef\xbb\xbfr1 a b.wav \r\n\r\nr2\ttouch ran |\r\nr3 c.ark:17\r\nr1 d.wav\r\nr4 e.wav\r\n");
  put_text("k/text", "r2 two\nr1  one \"and\" more\nr3 three\nr5 five\nr1 again\n");
  put_text("k/utt2dur", "r1 1.5\n");
  const char *rows = rows_in("k");
  assert_string_equal(
      rows,
      "5: 'r1' is already on line 1;"
      "3: 'r2' is a command in wav.scp, and stapes runs none; put the audio file's path there, at any rate;"
      "a b.wav|1.5|one \"and\" more;4: 'r3' is in an archive in wav.scp; put an audio file's path there;"
      "4: 'r5' is not in wav.scp;5: 'r1' has a transcript on an earlier line;6: its id has no transcript in "
      "text;");
  assert_string_equal(rows_in("k/wav.scp"), rows);
  assert_false(path_exists("ran") || path_exists("k/ran"));

  put_text("k/wav.scp", "r1 a.wav\nr2 sox a.wav -t wav - |\nunused b.wav\n");
  put_text("k/segments", "u1 r1 0,5 2\nu2 r1 2 -1 1\nu3 r2 0 1\nu4 r9 0 1\nu5 r1 3 2\nu6 r1 3\n");
  put_text("k/text", "u2 b\nu1\nu4 d\nu5 e\nu6 f\nu7 g\nu3 c\n");
  assert_contains(rows_in("k/"),
                  "a.wav[2-0/2]|b;a.wav[0.5-2/0]|;4: the recording 'r9' is not in wav.scp;"
                  "5: a segment cannot go from 3 to 2 seconds;"
                  "6: a segment must have its id, its recording's id, a start and an end;"
                  "6: 'u7' is not in segments;3: 'r2' is a command");
  assert_int_equal(unlink("k/text"), 0);
  assert_contains(rows_in("k"), "k/text: error: cannot read the manifest: No such file");
}

static void kaldi_ids_are_found_in_any_order(void **state) {
  (void)state;
  enum { COUNT = 3000 };
  Text audio = text_create(test_arena), text = text_create(test_arena), expected = text_create(test_arena);
  text_print(&expected, "%d: 'u7' is already on line 8;", COUNT + 1);
  for (int line = 0; line < COUNT; line++) {
    int id = line / 3 * 21 % COUNT + line % 3;  // In runs of three.
    text_print(&audio, "u%d %d.wav\n", line, line);
    text_print(&text, "u%d %d\n", id, id);
    text_print(&expected, "%d.wav|0|%d;", id, id);
  }
  text_print(&audio, "u7 again.wav\n");
  put_text("k/wav.scp", audio.bytes);
  put_text("k/text", text.bytes);
  assert_string_equal(rows_in("k"), expected.bytes);
}

static void librispeech_is_read_from_any_level(void **state) {
  (void)state;
  put_text("all/dev/10/1/10-1.trans.txt", "10-1-0 LAST\r\n");
  put_text("all/dev/10/1/10-1-0.wav", "");
  put_text("all/dev/9/1/9-1.trans.txt", "9-1-0 HE SAID\n\n9-1-1 NO\n");
  put_text("all/dev/9/1/._9-1.trans.txt", "junk");
  put_text("all/README.TXT", "");
  assert_int_equal(symlink("..", "all/dev/up"), 0);
  assert_string_equal(rows_in("all"),
                      "dev/9/1/9-1-0.flac|0|HE SAID;dev/9/1/9-1-1.flac|0|NO;dev/10/1/10-1-0.wav|0|LAST;");
  assert_string_equal(rows_in("all/dev/10/1/10-1.trans.txt"), "10-1-0.wav|0|LAST;");
}

// Of the manifest's last row, with a ! if there is no such file.
static const char *audio_of(const char *path, const char *text) {
  Manifest manifest = {0};
  AudioFile file;
  if (text != NULL) put_text(path, text);
  assert_true(read_manifest(test_arena, path, &manifest, &test_diagnostics));
  const char *mark = find_audio_file(&manifest.items[manifest.count - 1], &file) ? "" : "!";
  return format_string(test_arena, "%s%s", mark, file.path);
}

static void audio_is_found_however_its_path_is_spelt(void **state) {
  (void)state;
  put_text("cv/clips/a.mp3", "");
  put_text("cv/caf\u00e9/e\u0301 \u65e5.wav", "");
  put_text("here.wav", "");
  assert_string_equal(audio_of("cv/train.tsv", "client_id\tpath\tsentence\n1\ta.mp3\tx\n"), "cv/clips/a.mp3");
  assert_string_equal(audio_of("cv/train.tsv", "path\tsentence\nclips/a.mp3\tx\n"), "cv/clips/a.mp3");
  assert_string_equal(audio_of("cv/train.tsv", "path\tsentence\nb.mp3\tx\n"), "!cv/clips/b.mp3");
  assert_string_equal(audio_of("cv/m.csv", "path,text\nhere.wav,x\n"), "here.wav");
  assert_string_equal(audio_of("cv/m.csv", "path,text\nclips/a.mp3,x\nhere.wav,x\n"), "here.wav");
  assert_string_equal(audio_of("cv/metadata.csv", "file_name,text\ncafe\u0301\\\u00e9 \u65e5.wav,x\n"),
                      "cv/caf\u00e9/e\u0301 \u65e5.wav");
  assert_string_equal(audio_of("cv", NULL), "cv/caf\u00e9/e\u0301 \u65e5.wav");
}

static void check_numbered_rows(void *context, Manifest rows) {
  int *count = context;
  for (const ManifestRow *row = rows.items; row < rows.items + rows.count; row++) {
    char path[32];
    snprintf(path, sizeof path, "%d.wav", ++*count);
    assert_true(row->problem == NULL && same_string(row->path, path) && row->location.line == *count + 1);
    assert_int_equal(strlen(row->transcript), 4 + *count % 256);
  }
}

static size_t heap_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// Rows, line ends and surrogate pairs then fall across the ends of the reader's pieces and windows.
static void long_manifests_lose_no_row(void **state) {
  (void)state;
  enum { ROWS = 40000, MOST_BYTES_BESIDE_TEXT = 100 };
  Text text = text_create(test_arena);
  text_print(&text, "path,text\r\n");
  for (int row = 1; row <= ROWS; row++) text_print(&text, "%d.wav,\"\U0001f600%*s\"\r\n", row, row % 256, "");
  assert_true(text.length > TEXT_WINDOW_BYTES && write_file(test_arena, "8.csv", text.bytes, text.length));
  iconv_t converter = iconv_open("UTF-16", "UTF-8");
  size_t text_bytes = text.length, room = 2 * text_bytes + 2;
  char *wide = arena_allocate(test_arena, room), *end = wide;
  assert_int_equal(iconv(converter, &text.bytes, &text.length, &end, &room), 0);
  iconv_close(converter);
  assert_true(write_file(test_arena, "16.csv", wide, (size_t)(end - wide)));
  int count = 0;
  assert_true(scan_manifest("16.csv", (RowSink){check_numbered_rows, &count}, &test_diagnostics));
  assert_int_equal(count, ROWS);
  Manifest manifest = {0};
  size_t before = heap_bytes();
  assert_true(read_manifest(test_arena, "8.csv", &manifest, &test_diagnostics));
  assert_true(heap_bytes() <= before + text_bytes + (size_t)ROWS * MOST_BYTES_BESIDE_TEXT);
  check_numbered_rows(&(int){0}, manifest);
  assert_int_equal(manifest.count, ROWS);
}

int main(void) {
  const struct CMUnitTest tests[] = {SCRATCH_TEST(manifests_may_be_saved_any_way),
                                     SCRATCH_TEST(bad_manifests_say_why),
                                     SCRATCH_TEST(quotes_and_separators_never_join_or_cut_rows),
                                     SCRATCH_TEST(notes_beside_a_table_are_no_transcript),
                                     SCRATCH_TEST(json_rows_fail_one_by_one),
                                     SCRATCH_TEST(an_offset_makes_a_segment),
                                     SCRATCH_TEST(a_part_of_a_file_never_gets_the_whole),
                                     SCRATCH_TEST(a_segment_never_takes_in_later_ones),
                                     SCRATCH_TEST(an_unread_start_draws_one_warning),
                                     SCRATCH_TEST(digits_may_be_grouped),
                                     SCRATCH_TEST(a_title_may_speak_of_audio_files),
                                     SCRATCH_TEST(kaldi_folders_are_joined_by_id),
                                     SCRATCH_TEST(kaldi_ids_are_found_in_any_order),
                                     SCRATCH_TEST(librispeech_is_read_from_any_level),
                                     SCRATCH_TEST(audio_is_found_however_its_path_is_spelt),
                                     SCRATCH_TEST(long_manifests_lose_no_row)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
