// A folder has only the codes of Whisper's languages, and people also write their English names.
#include <string.h>
#include <strings.h>

#include "frontend/huggingface/whisper.h"

static const struct {
  const char *code, *name;
} names[] = {{"af", "afrikaans"},      {"am", "amharic"},    {"ar", "arabic"},        {"as", "assamese"},
             {"az", "azerbaijani"},    {"ba", "bashkir"},    {"be", "belarusian"},    {"bg", "bulgarian"},
             {"bn", "bengali"},        {"bo", "tibetan"},    {"br", "breton"},        {"bs", "bosnian"},
             {"ca", "catalan"},        {"ca", "valencian"},  {"cs", "czech"},         {"cy", "welsh"},
             {"da", "danish"},         {"de", "german"},     {"el", "greek"},         {"en", "english"},
             {"es", "castilian"},      {"es", "spanish"},    {"et", "estonian"},      {"eu", "basque"},
             {"fa", "persian"},        {"fi", "finnish"},    {"fo", "faroese"},       {"fr", "french"},
             {"gl", "galician"},       {"gu", "gujarati"},   {"ha", "hausa"},         {"haw", "hawaiian"},
             {"he", "hebrew"},         {"hi", "hindi"},      {"hr", "croatian"},      {"ht", "haitian"},
             {"ht", "haitian creole"}, {"hu", "hungarian"},  {"hy", "armenian"},      {"id", "indonesian"},
             {"is", "icelandic"},      {"it", "italian"},    {"ja", "japanese"},      {"jw", "javanese"},
             {"ka", "georgian"},       {"kk", "kazakh"},     {"km", "khmer"},         {"kn", "kannada"},
             {"ko", "korean"},         {"la", "latin"},      {"lb", "letzeburgesch"}, {"lb", "luxembourgish"},
             {"ln", "lingala"},        {"lo", "lao"},        {"lt", "lithuanian"},    {"lv", "latvian"},
             {"mg", "malagasy"},       {"mi", "maori"},      {"mk", "macedonian"},    {"ml", "malayalam"},
             {"mn", "mongolian"},      {"mr", "marathi"},    {"ms", "malay"},         {"mt", "maltese"},
             {"my", "burmese"},        {"my", "myanmar"},    {"ne", "nepali"},        {"nl", "dutch"},
             {"nl", "flemish"},        {"nn", "nynorsk"},    {"no", "norwegian"},     {"oc", "occitan"},
             {"pa", "panjabi"},        {"pa", "punjabi"},    {"pl", "polish"},        {"ps", "pashto"},
             {"ps", "pushto"},         {"pt", "portuguese"}, {"ro", "moldavian"},     {"ro", "moldovan"},
             {"ro", "romanian"},       {"ru", "russian"},    {"sa", "sanskrit"},      {"sd", "sindhi"},
             {"si", "sinhala"},        {"si", "sinhalese"},  {"sk", "slovak"},        {"sl", "slovenian"},
             {"sn", "shona"},          {"so", "somali"},     {"sq", "albanian"},      {"sr", "serbian"},
             {"su", "sundanese"},      {"sv", "swedish"},    {"sw", "swahili"},       {"ta", "tamil"},
             {"te", "telugu"},         {"tg", "tajik"},      {"th", "thai"},          {"tk", "turkmen"},
             {"tl", "tagalog"},        {"tr", "turkish"},    {"tt", "tatar"},         {"uk", "ukrainian"},
             {"ur", "urdu"},           {"uz", "uzbek"},      {"vi", "vietnamese"},    {"yi", "yiddish"},
             {"yo", "yoruba"},         {"yue", "cantonese"}, {"zh", "chinese"},       {"zh", "mandarin"}};

int find_language_token(const WhisperGenerationSpec *generation, const char *name) {
  size_t length = strlen(name);
  if (length > 4 && starts_with(name, "<|") && ends_with(name, "|>")) {
    name += 2;
    length -= 4;
  }
  for (int index = 0; index < generation->languages.count; index++) {
    LanguageSpec language = generation->languages.items[index];
    if (strlen(language.name) == length && strncasecmp(language.name, name, length) == 0)
      return language.token;
  }
  return -1;
}

void add_language_names(Arena *arena, WhisperGenerationSpec *generation) {
  for (int index = 0; index < COUNT_OF(names); index++) {
    int token = find_language_token(generation, names[index].code);
    if (token >= 0) APPEND(arena, generation->languages, (LanguageSpec){names[index].name, token});
  }
}
