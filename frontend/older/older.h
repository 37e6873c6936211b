// Configs of TensorFlowASR 0, 1 and 2, rewritten with today's keys. Nothing else knows of their schemas.
//
// A value keeps its file, line and the path that it was written under, so the readers in keys/ check it and
// name it as the user did. A key that is not known here is passed on for them to report.
#pragma once

#include "frontend/keys/section.h"

// Versions 0 and 1 share one schema, in which each key has one meaning.
typedef enum { SCHEMA_1, SCHEMA_2, SCHEMA_CURRENT } Schema;

// The template variables that say where this machine has its data and puts its results. Either may be NULL.
typedef struct {
  const char *datadir, *modeldir;
} LocalFolders;

// By the key tensorflow_asr_version, or else by keys that only one version has.
Schema find_schema(Setting root);

// Whether a --set names a key that a config of schema 1 has only once it is translated.
bool is_late_override(const char *assignment);

const Item *translate_config(Setting root, Schema schema, LocalFolders folders);
