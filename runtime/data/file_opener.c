#include "runtime/data/file_opener.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sanitizers.h"

void open_files_apart(void) {
  // ThreadSanitizer would take two threads' descriptors of one number for the same file.
  if (!HAS_THREAD_SANITIZER) syscall(SYS_close_range, ~0U, ~0U, CLOSE_RANGE_UNSHARE);
}

static void close_run(int first, int last) {
  // ThreadSanitizer would not see them close.
  if (!HAS_THREAD_SANITIZER && last > first && syscall(SYS_close_range, first, last, 0) == 0) return;
  for (int descriptor = first; descriptor <= last; descriptor++) close(descriptor);
}

// They come in a few runs, around those that are in use.
static void close_spent(FileOpener *opener) {
  const int *spent = opener->spent;
  for (int first = 0, last = 0; first < opener->spent_count; first = ++last) {
    while (last + 1 < opener->spent_count && spent[last + 1] == spent[last] + 1) last++;
    close_run(spent[first], spent[last]);
  }
  opener->spent_count = 0;
}

void release_file(FileOpener *opener, int descriptor) {
  opener->spent[opener->spent_count++] = descriptor;
  if (opener->spent_count == MOST_SPENT) close_spent(opener);
}

static void leave_folder(FileOpener *opener) {
  if (opener->is_open) close(opener->descriptor);
  opener->is_open = false;
}

void close_opener(FileOpener *opener) {
  close_spent(opener);
  leave_folder(opener);
}

// A folder is opened only for its second file in a row, so a shuffled manifest pays nothing.
static void enter_folder(FileOpener *opener, const char *path, size_t length) {
  if (length != opener->folder_length || memcmp(path, opener->folder, length) != 0) {
    leave_folder(opener);
    opener->folder_length = length < sizeof opener->folder ? length : 0;
    *(char *)mempcpy(opener->folder, path, opener->folder_length) = '\0';
  } else if (!opener->is_open && length > 0) {
    opener->descriptor = open(opener->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    opener->is_open = opener->descriptor >= 0;
  }
}

int open_next_file(FileOpener *opener, const char *path) {
  const char *slash = strrchr(path, '/'), *name = slash != NULL && slash[1] != '\0' ? slash + 1 : path;
  enter_folder(opener, path, (size_t)(name - path));
  int descriptor = openat(opener->is_open ? opener->descriptor : AT_FDCWD, opener->is_open ? name : path,
                          O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  // The C library's fstat may go by way of an empty path, which takes longer.
  if (descriptor >= 0 && syscall(SYS_fstat, descriptor, &opener->status) != 0)
    opener->status = (struct stat){0};
  return descriptor;
}
