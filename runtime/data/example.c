#include "runtime/data/example.h"

#include <stdint.h>
#include <string.h>

enum { VARINT = 0, FIXED_64 = 1, DELIMITED = 2, FIXED_32 = 5 };
// Example {Features {map<string, Feature {BytesList {bytes}}>}}: a map's value is field 2, and all else
// field 1.
enum { FIRST_FIELD = 1, MAP_VALUE = 2 };

static bool take_varint(Bytes *rest, uint64_t *number) {
  *number = 0;
  for (int shift = 0; shift < 64 && rest->length > 0; shift += 7) {
    uint8_t byte = (uint8_t)*rest->start++;
    rest->length--;
    *number |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

// Moves past the next string or message with this field number, and all before it.
static bool take_field(Bytes *rest, uint64_t number, Bytes *value) {
  for (uint64_t tag = 0; take_varint(rest, &tag);) {
    uint64_t type = tag & 7, length = type == FIXED_64 ? 8 : 4;
    if (type != FIXED_64 && type != FIXED_32 && (type > DELIMITED || !take_varint(rest, &length)))
      return false;
    if (type == VARINT) continue;
    if (length > rest->length) return false;
    *value = (Bytes){rest->start, length};
    *rest = (Bytes){rest->start + length, rest->length - length};
    if (type == DELIMITED && tag >> 3 == number) return true;
  }
  return false;
}

static bool find_field(Bytes message, uint64_t number, Bytes *value) {
  return take_field(&message, number, value);
}

bool example_feature(Bytes example, const char *name, Bytes *value) {
  Bytes features, entry, key, feature, list;
  if (!find_field(example, FIRST_FIELD, &features)) return false;
  while (take_field(&features, FIRST_FIELD, &entry))
    if (find_field(entry, FIRST_FIELD, &key) && key.length == strlen(name) &&
        memcmp(key.start, name, key.length) == 0)
      return find_field(entry, MAP_VALUE, &feature) && find_field(feature, FIRST_FIELD, &list) &&
             find_field(list, FIRST_FIELD, value);
  return false;
}
