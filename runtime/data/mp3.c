#include "runtime/data/mp3.h"

#include <pthread.h>
#include <stdio.h>

#include "base/arena.h"

// From mpg123.h, which building therefore does not need. Its off_t is a long on 64-bit Linux.
enum { OK = 0, NEED_MORE = -10, NEW_FORMAT = -11, DONE = -12 };
enum { ADD_FLAGS = 2, REMOVE_FLAGS = 13 };
enum { QUIET = 0x20, GAPLESS = 0x40, FORCE_FLOAT = 0x400, AUTO_RESAMPLE = 0x8000, FLOAT_32 = 0x200 };

typedef struct Mpg123 Mpg123;

static struct {
  int (*initialize)(void);
  Mpg123 *(*create)(const char *decoder, int *status);
  int (*set)(Mpg123 *, int parameter, long value, double real_value);
  int (*open)(Mpg123 *, int descriptor);
  int (*format)(Mpg123 *, long *rate, int *channels, int *encoding);
  int (*scan)(Mpg123 *);
  long (*length)(Mpg123 *);
  long (*seek)(Mpg123 *, long frame, int whence);
  int (*read)(Mpg123 *, void *values, size_t room, size_t *bytes);
  const char *(*describe_error)(Mpg123 *);
  void (*destroy)(Mpg123 *);
} api;
static const LibraryFunction functions[] = {
    {"mpg123_init", &api.initialize},  {"mpg123_new", &api.create},
    {"mpg123_param", &api.set},        {"mpg123_open_fd", &api.open},
    {"mpg123_getformat", &api.format}, {"mpg123_scan", &api.scan},
    {"mpg123_length", &api.length},    {"mpg123_seek", &api.seek},
    {"mpg123_read", &api.read},        {"mpg123_strerror", &api.describe_error},
    {"mpg123_delete", &api.destroy}};

OptionalLibrary *mp3_library(void) {
  static OptionalLibrary library = {MPG123_LIBRARY, functions, COUNT_OF(functions), false};
  return &library;
}

static void initialize(void) { api.initialize(); }

const char *mp3_open(Mp3File *mp3, int descriptor, bool is_counted) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize);
  Mpg123 *handle = mp3->handle = api.create(NULL, NULL);
  if (handle == NULL) return "libmpg123 cannot start";
  long rate = 0;
  int encoding = 0;
  int status = api.set(handle, ADD_FLAGS, QUIET | GAPLESS | FORCE_FLOAT, 0);
  if (status == OK) status = api.set(handle, REMOVE_FLAGS, AUTO_RESAMPLE, 0);
  if (status == OK) status = api.open(handle, descriptor);
  if (status == OK && !is_counted) status = api.scan(handle);
  if (status == OK) status = api.format(handle, &rate, &mp3->channels, &encoding);
  if (status != OK) return "no frame of MP3 is found in it";
  mp3->sample_rate = (int)rate;
  mp3->frames = api.length(handle);
  return encoding == FLOAT_32 ? NULL : "this libmpg123 gives no 32-bit floats";
}

const char *mp3_read(Mp3File *mp3, float *values, int64_t most_frames, int64_t *frames) {
  size_t frame_bytes = sizeof(float) * (size_t)mp3->channels, bytes = 0;
  int status = api.read(mp3->handle, values, frame_bytes * (size_t)most_frames, &bytes);
  *frames = (int64_t)(bytes / frame_bytes);
  if (status == NEW_FORMAT) return "its rate or its channels change on the way";
  return status == OK || status == DONE || status == NEED_MORE ? NULL : api.describe_error(mp3->handle);
}

bool mp3_seek(Mp3File *mp3, int64_t frame) { return api.seek(mp3->handle, frame, SEEK_SET) == frame; }

void mp3_close(const Mp3File *mp3) {
  if (mp3->handle != NULL) api.destroy(mp3->handle);
}
