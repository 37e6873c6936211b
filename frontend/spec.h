// A checked config. Defaults are filled in, every value is in range and the options agree with each other.
// Fields are named after their config keys; everything lives in the loader's arena.
#pragma once

#include "frontend/spec/data.h"
#include "frontend/spec/learning.h"
#include "frontend/spec/model.h"
#include "frontend/spec/text.h"
#include "frontend/spec/values.h"

typedef struct {
  TokenizerSpec tokenizer;
  SearchSpec search;
  ModelSpec model;
  LearningSpec learning;
  DataSpec data;
  ConfigValues values;
} Spec;
