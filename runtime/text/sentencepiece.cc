#include "runtime/text/sentencepiece.h"

#include <sentencepiece_processor.h>

#include <memory>
#include <string>
#include <vector>

struct SentencePiece {
  sentencepiece::SentencePieceProcessor processor;
  std::vector<int> ids;
  std::vector<std::string> pieces;
  std::string text;
};

SentencePiece *sentencepiece_load(const char *bytes, size_t length) {
  auto model = std::make_unique<SentencePiece>();
  return model->processor.LoadFromSerializedProto({bytes, length}).ok() ? model.release() : nullptr;
}

void sentencepiece_destroy(SentencePiece *model) { delete model; }

int sentencepiece_size(const SentencePiece *model) { return model->processor.GetPieceSize(); }

bool sentencepiece_encode(SentencePiece *model, const char *text, const int32_t **ids, int *count,
                          const char **unknown) {
  if (!model->processor.Encode(text, &model->ids).ok()) return false;
  *ids = model->ids.data();
  *count = static_cast<int>(model->ids.size());
  *unknown = nullptr;
  for (size_t index = 0; index < model->ids.size() && *unknown == nullptr; index++) {
    if (!model->processor.IsUnknown(model->ids[index])) continue;
    if (!model->processor.Encode(text, &model->pieces).ok()) return false;
    *unknown = model->pieces[index].c_str();
  }
  return true;
}

const char *sentencepiece_decode(SentencePiece *model, const int32_t *ids, int count) {
  model->ids.assign(ids, ids + count);
  return model->processor.Decode(model->ids, &model->text).ok() ? model->text.c_str() : "";
}
