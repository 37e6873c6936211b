#include "runtime/data/container.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HEAD_BYTES = 1024, OGG_HEAD_BYTES = 27, LONGEST_OGG_PAGE = OGG_HEAD_BYTES + 255 + 255 * 255 };
enum { IS_LAST_PAGE = 4, SAMPLE_POSITION = 6, SERIAL_NUMBER = 14, PAGE_NUMBER = 18, PAGE_CHECKSUM = 22 };

// Some bytes of a file, and then zeros.
typedef struct {
  uint8_t bytes[HEAD_BYTES + 1];
} Head;

static Head read_head(int descriptor, int64_t position) {
  Head head = {0};
  return pread(descriptor, head.bytes, HEAD_BYTES, position) >= 0 ? head : (Head){0};
}

static bool has_mark(const uint8_t *bytes, const char *mark) {
  return memcmp(bytes, mark, strlen(mark)) == 0;
}

static int64_t big_endian(const uint8_t *bytes) {
  return (int64_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

static int64_t little_endian(const uint8_t *bytes) {
  return (int64_t)bytes[3] << 24 | bytes[2] << 16 | bytes[1] << 8 | bytes[0];
}

static double long_size(const uint8_t *bytes) {
  return (double)little_endian(bytes) + 0x1p32 * (double)little_endian(bytes + 4);
}

static double sphere_field(const Head *head, const char *name, double otherwise) {
  const char *field = strstr((const char *)head->bytes, name);
  return field != NULL ? strtod(field + strlen(name), NULL) : otherwise;
}

// An encoder that can go back fills the first frame with the stream's counts of frames and bytes. 0 if not.
static int64_t declared_mp3_bytes(const uint8_t *frame) {
  enum { HAS_BOTH_COUNTS = 3 };
  bool is_mpeg1 = (frame[1] >> 3 & 3) == 3, is_mono = frame[3] >> 6 == 3;
  const uint8_t *counts = frame + 4 + (is_mpeg1 ? (is_mono ? 17 : 32) : (is_mono ? 9 : 17));
  bool has_counts = has_mark(counts, "Xing") || has_mark(counts, "Info");
  return has_counts && (counts[7] & HAS_BOTH_COUNTS) == HAS_BOTH_COUNTS ? big_endian(counts + 12) : 0;
}

// All false for another kind of file. Padding or a second tag may follow an ID3 tag.
static Container inspect_mp3(int descriptor, const Head *start, int64_t file_bytes) {
  enum { ID3_HEAD_BYTES = 10, LAYER_2 = 0xe4, LAYER_3 = 0xe2 };
  const uint8_t *size = start->bytes + 6;
  int64_t tag_bytes = has_mark(start->bytes, "ID3")
                          ? ID3_HEAD_BYTES + (size[0] << 21 | size[1] << 14 | size[2] << 7 | size[3])
                          : 0;
  Head head = tag_bytes > 0 ? read_head(descriptor, tag_bytes) : *start;
  int layer = head.bytes[1] & (LAYER_2 | LAYER_3);
  if (head.bytes[0] != 0xff || (layer != LAYER_2 && layer != LAYER_3))
    return (Container){.is_mp3 = tag_bytes > 0 && (head.bytes[0] == 0 || has_mark(head.bytes, "ID3"))};
  // Some encoders count the tag too, so it is given the benefit of the doubt both ways.
  int64_t bytes = declared_mp3_bytes(head.bytes);
  return (Container){bytes > file_bytes + MOST_MISCOUNTED_BYTES, .is_mp3 = true,
                     .is_counted_mp3 = bytes > 0 && file_bytes - tag_bytes <= bytes + MOST_MISCOUNTED_BYTES};
}

// 0 if it does not say.
static double declared_bytes(const Head *head) {
  const uint8_t *bytes = head->bytes;
  if (has_mark(bytes, "RF64")) return long_size(bytes + 20);
  if (has_mark(bytes, "riff")) return long_size(bytes + 16) < 0x1p62 ? long_size(bytes + 16) : 0;  // W64
  if (has_mark(bytes, ".snd"))                                                                     // AU
    return big_endian(bytes + 8) < LEAST_PLACEHOLDER ? (double)(big_endian(bytes + 4) + big_endian(bytes + 8))
                                                     : 0;
  if (has_mark(bytes, "RIFF") || has_mark(bytes, "RIFX") || has_mark(bytes, "FORM")) {
    int64_t size = has_mark(bytes, "RIFF") ? little_endian(bytes + 4) : big_endian(bytes + 4);
    return size < LEAST_PLACEHOLDER ? (double)size : 0;
  }
  if (!has_mark(bytes, "NIST_1A\n")) return 0;
  return HEAD_BYTES + sphere_field(head, "\nsample_count -i", 0) *
                          sphere_field(head, "\nchannel_count -i", 1) *
                          sphere_field(head, "\nsample_n_bytes -i", 1);
}

// Some recorders do not mark the last page, so only a broken page tells. A page's data may hold the letters
// that start one, so any page that reaches the file's end will do.
static Container inspect_ogg(int descriptor, const Head *head, int64_t file_bytes) {
  uint8_t tail[LONGEST_OGG_PAGE];
  int64_t length = file_bytes < LONGEST_OGG_PAGE ? file_bytes : LONGEST_OGG_PAGE;
  if (pread(descriptor, tail, (size_t)length, file_bytes - length) != length) return (Container){0};
  bool has_page = false;
  for (int64_t start = length - OGG_HEAD_BYTES; start >= 0; start--) {
    const uint8_t *page = tail + start;
    if (memcmp(page, "OggS", 5) != 0) continue;
    has_page = true;
    int64_t parts = page[OGG_HEAD_BYTES - 1], end = start + OGG_HEAD_BYTES + parts;
    if (end > length) continue;
    for (int part = 0; part < parts; part++) end += page[OGG_HEAD_BYTES + part];
    if (end == length || (end < length && (page[5] & IS_LAST_PAGE) != 0))
      return (Container){.is_chained_ogg = little_endian(page + SERIAL_NUMBER) !=
                                           little_endian(head->bytes + SERIAL_NUMBER)};
  }
  return (Container){.is_cut_off = has_page};
}

// As RFC 3533 has it: with zeros in its own place, and the high bit first.
static bool has_its_checksum(uint8_t *page, int64_t bytes) {
  int64_t declared = little_endian(page + PAGE_CHECKSUM);
  memset(page + PAGE_CHECKSUM, 0, 4);
  uint32_t sum = 0;
  for (int64_t index = 0; index < bytes; index++) {
    sum ^= (uint32_t)page[index] << 24;
    for (int bit = 0; bit < 8; bit++) sum = sum << 1 ^ (sum >> 31) * 0x04c11db7U;
  }
  return sum == declared;
}

// Gives its length, or 0 at the file's end and -1 if it is broken.
static int64_t read_ogg_page(int descriptor, int64_t position, uint8_t *page) {
  int64_t length = pread(descriptor, page, OGG_HEAD_BYTES + 255, position);
  if (length == 0) return 0;
  if (length < OGG_HEAD_BYTES || !has_mark(page, "OggS")) return -1;
  int64_t parts = page[OGG_HEAD_BYTES - 1], bytes = OGG_HEAD_BYTES + parts;
  if (length < bytes) return -1;
  for (int part = 0; part < parts; part++) bytes += page[OGG_HEAD_BYTES + part];
  return pread(descriptor, page, (size_t)bytes, position) == bytes && has_its_checksum(page, bytes) ? bytes
                                                                                                    : -1;
}

// The numbers may jump between the headers and the audio, as in a recording of a broadcast that was under
// way.
int64_t find_broken_ogg_page(int descriptor) {
  uint8_t page[LONGEST_OGG_PAGE];
  int64_t audio_stream = -1, next_number = 0;
  bool has_ended = false;  // Then a tag may follow.
  for (int64_t position = 0, bytes = 0;; position += bytes) {
    bytes = read_ogg_page(descriptor, position, page);
    if (bytes <= 0) return bytes < 0 && !has_ended ? position : -1;
    int64_t stream = little_endian(page + SERIAL_NUMBER), number = little_endian(page + PAGE_NUMBER);
    if (stream == audio_stream && number != next_number) return position;
    has_ended = (page[5] & IS_LAST_PAGE) != 0;
    int64_t samples = little_endian(page + SAMPLE_POSITION);  // All ones, if no packet ends on the page.
    if (audio_stream < 0 && samples != 0 && samples != UINT32_MAX) audio_stream = stream;
    if (stream == audio_stream) next_number = number + 1;
  }
}

Container inspect_container(int descriptor, int64_t file_bytes) {
  Head head = read_head(descriptor, 0);
  if (has_mark(head.bytes, "OggS")) {
    Container ogg = inspect_ogg(descriptor, &head, file_bytes);
    ogg.is_ogg = true;
    return ogg;
  }
  if (has_mark(head.bytes, "NIST_1A\n") && strstr((const char *)head.bytes, "embedded-shorten") != NULL)
    return (Container){.is_packed_sphere = true};
  double bytes = declared_bytes(&head);
  if (bytes == 0) return inspect_mp3(descriptor, &head, file_bytes);
  return (Container){.is_cut_off = bytes > (double)(file_bytes + MOST_MISCOUNTED_BYTES)};
}
