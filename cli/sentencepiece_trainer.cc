#include "cli/sentencepiece_trainer.h"

#include <sentencepiece_trainer.h>

#include <cstdlib>
#include <cstring>

namespace {

class Sentences : public sentencepiece::SentenceIterator {
 public:
  Sentences(const char *const *sentences, int count) : next(sentences), end(sentences + count) {}
  bool done() const override { return next == end; }
  void Next() override { next++; }
  const std::string &value() const override { return current = *next; }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  const char *const *next, *const *end;
  mutable std::string current;
};

}  // namespace

bool sentencepiece_train(const char *const *sentences, int sentence_count, const TrainerOption *options,
                         int option_count, char **result, size_t *length) {
  std::unordered_map<std::string, std::string> arguments;
  for (int index = 0; index < option_count; index++) arguments[options[index].name] = options[index].value;
  Sentences iterator(sentences, sentence_count);
  std::string bytes;
  auto status = sentencepiece::SentencePieceTrainer::Train(arguments, &iterator, &bytes);
  if (!status.ok()) bytes = status.error_message();
  *length = bytes.size();
  *result = static_cast<char *>(std::malloc(bytes.size() + 1));
  if (*result == nullptr) std::abort();
  std::memcpy(*result, bytes.c_str(), bytes.size() + 1);
  return status.ok();
}
