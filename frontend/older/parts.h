// The translators of a config's parts.
#pragma once

#include "frontend/older/draft.h"
#include "frontend/older/older.h"

#define SMALL_L2 "{class_name: l2, config: {l2: 1e-6}}"

// ---- Versions 0 and 1 ----

// Before 0.7, `is_early`, frames were not centred.
void translate_speech(Draft *speech, bool is_early);
// Gives the augmentation_config of a speech_config. Without TensorFlow's pipeline, version 0 used nlpaug.
Item translate_augmentations(Setting setting, bool uses_tensorflow);

void translate_decoder(Draft *decoder);

// Whether a model_config without a class_name has the keys, or else the name, of a family.
bool names_a_family(const Item *model);
// Rewrites the keys, and returns the class's name or, after an error, NULL. `*dmodel` becomes the width that
// TensorFlowASR's training script gave its schedule, or 0 if that had none.
const char *translate_model(Draft *model, double *dmodel);

// Moves the data sets from `learning` to `data`, and their augmentations to `speech`.
void translate_datasets(Draft *learning, Draft *data, Draft *speech, const char *datadir);
void translate_optimizer(Draft *learning, double dmodel);

// ---- Version 2 as well ----

void translate_deepspeech2_layers(Draft *model);
void translate_running_config(Draft *learning, const char *modeldir);

// ---- Version 2 ----

// A key that shows a config with a class_name to be of version 2, or NULL.
const Item *find_mark_of_version_2(const Item *root);
void translate_version_2(Draft *root, LocalFolders folders);
