#include "base/name_patterns.h"

#include <fnmatch.h>
#include <string.h>

enum { LONGEST_NAME = 1000 };

// With a dot at each end, and dots for slashes. False if it does not fit.
static bool enclose(char *target, const char *before, const char *text, const char *after) {
  if (snprintf(target, LONGEST_NAME, "%s.%s.%s", before, text, after) >= LONGEST_NAME) return false;
  for (char *slash = strchr(target, '/'); slash != NULL; slash = strchr(slash, '/')) *slash = '.';
  return true;
}

bool name_matches(const char *pattern, const char *name) {
  char whole_pattern[LONGEST_NAME], whole_name[LONGEST_NAME];
  return enclose(whole_pattern, "*", pattern, "*") && enclose(whole_name, "", name, "") &&
         fnmatch(whole_pattern, whole_name, 0) == 0;
}

bool any_pattern_matches(NamePatterns patterns, const char *name) {
  for (int index = 0; index < patterns.count; index++)
    if (name_matches(patterns.items[index].text, name)) return true;
  return false;
}

NamePatterns name_patterns(Arena *arena, const char *texts) {
  NamePatterns patterns = {0};
  while (*texts != '\0') {
    size_t length = strcspn(texts, " ");
    APPEND(arena, patterns, (NamePattern){.text = copy_string(arena, texts, length)});
    texts += length + strspn(texts + length, " ");
  }
  return patterns;
}
