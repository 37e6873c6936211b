// The library has no C interface to open at run time, so its member functions are found by their mangled
// names, and called as the Itanium ABI has it: as plain functions that take the object first. A name spells
// out its parameters, so a release that changes them is refused and not misused.
#include "runtime/text/sentencepiece.h"

#include <cstdlib>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

namespace {

// The library's util::Status. It has a destructor as that does, so it is returned in the same way.
class Status {
 public:
  ~Status();
  bool ok() const { return failure == nullptr; }

 private:
  void *failure;
};

// Room for a SentencePieceProcessor, which takes 88 bytes in version 0.1.97.
struct alignas(16) Processor {
  char bytes[1024];
};

struct {
  void (*destroy_status)(Status *);
  void (*create)(Processor *);
  void (*destroy)(Processor *);
  Status (*load)(Processor *, std::string_view);
  int (*size)(const Processor *);
  bool (*is_unknown)(const Processor *, int);
  bool (*is_control)(const Processor *, int);
  bool (*is_byte)(const Processor *, int);
  const std::string &(*piece)(const Processor *, int);
  Status (*encode)(const Processor *, std::string_view, std::vector<int> *);
  Status (*split)(const Processor *, std::string_view, std::vector<std::string> *);
  Status (*decode)(const Processor *, const std::vector<int> &, std::string *);
} api;

Status::~Status() { api.destroy_status(this); }

#define METHOD "_ZN13sentencepiece22SentencePieceProcessor"
#define CONST_METHOD "_ZNK13sentencepiece22SentencePieceProcessor"
#define STRING_VIEW "St17basic_string_viewIcSt11char_traitsIcEE"

const LibraryFunction functions[] = {
    {"_ZN13sentencepiece4util6StatusD1Ev", &api.destroy_status},
    {METHOD "C1Ev", &api.create},
    {METHOD "D1Ev", &api.destroy},
    {METHOD "23LoadFromSerializedProtoE" STRING_VIEW, &api.load},
    {CONST_METHOD "12GetPieceSizeEv", &api.size},
    {CONST_METHOD "9IsUnknownEi", &api.is_unknown},
    {CONST_METHOD "9IsControlEi", &api.is_control},
    {CONST_METHOD "6IsByteEi", &api.is_byte},
    {CONST_METHOD "9IdToPieceB5cxx11Ei", &api.piece},
    {CONST_METHOD "6EncodeE" STRING_VIEW "PSt6vectorIiSaIiEE", &api.encode},
    {CONST_METHOD "6EncodeE" STRING_VIEW "PSt6vectorINSt7__cxx1112basic_stringIcS3_SaIcEEESaIS9_EE",
     &api.split},
    {CONST_METHOD "6DecodeERKSt6vectorIiSaIiEEPNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
     &api.decode},
};

OptionalLibrary library = {SENTENCEPIECE_LIBRARY, functions, std::size(functions), false};

}  // namespace

struct SentencePiece {
  Processor processor;
  std::vector<int> ids;
  std::string text;
};

bool sentencepiece_open_library(LibraryError *error) { return open_optional_library(&library, error); }

SentencePiece *sentencepiece_load(const char *bytes, size_t length) {
  auto *model = new SentencePiece();
  api.create(&model->processor);
  if (api.load(&model->processor, {bytes, length}).ok()) return model;
  sentencepiece_destroy(model);
  return nullptr;
}

void sentencepiece_destroy(SentencePiece *model) {
  if (model != nullptr) api.destroy(&model->processor);
  delete model;
}

int sentencepiece_size(const SentencePiece *model) { return api.size(&model->processor); }

bool sentencepiece_encode(SentencePiece *model, const char *text, const int32_t **ids, int *count,
                          const char **unknown) {
  thread_local std::vector<int> encoded;
  thread_local std::vector<std::string> pieces;
  if (!api.encode(&model->processor, text, &encoded).ok()) return false;
  *ids = encoded.data();
  *count = static_cast<int>(encoded.size());
  *unknown = nullptr;
  for (size_t index = 0; index < encoded.size() && *unknown == nullptr; index++) {
    if (!api.is_unknown(&model->processor, encoded[index])) continue;
    if (!api.split(&model->processor, text, &pieces).ok()) return false;
    *unknown = pieces[index].c_str();
  }
  return true;
}

const char *sentencepiece_decode(SentencePiece *model, const int32_t *ids, int count) {
  model->ids.assign(ids, ids + count);
  return api.decode(&model->processor, model->ids, &model->text).ok() ? model->text.c_str() : "";
}

const char *sentencepiece_spell(SentencePiece *model, int32_t id) {
  const Processor *processor = &model->processor;
  if (api.is_control(processor, id)) return "";
  if (api.is_unknown(processor, id)) return " ";
  std::string &text = model->text = api.piece(processor, id);
  if (api.is_byte(processor, id))  // As in <0xE2>.
    return text.assign(1, static_cast<char>(std::strtol(text.c_str() + 1, nullptr, 16))).c_str();
  constexpr std::string_view space = "\u2581";
  for (size_t place = text.find(space); place != std::string::npos; place = text.find(space))
    text.replace(place, space.size(), " ");
  return text.c_str();
}
