#include "cli/shared_libraries.h"

#include <ctype.h>
#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <string.h>

SharedLibrary find_shared_library(Arena *arena, const char *soname) {
  void *handle = dlopen(soname, RTLD_NOW);
  struct link_map *map = NULL;
  if (handle == NULL || dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map) != 0)
    return (SharedLibrary){.problem = format_string(arena, "%s", dlerror())};
  return (SharedLibrary){handle, .path = map->l_name};
}

typedef struct {
  const char *bytes;
  size_t length;
  bool is_damaged;
} ElfFile;

// Gives zeros for what lies beyond the file.
static void read_part(ElfFile *file, uint64_t offset, void *part, size_t bytes) {
  file->is_damaged |= offset > file->length || bytes > file->length - offset;
  if (file->is_damaged)
    memset(part, 0, bytes);
  else
    memcpy(part, file->bytes + offset, bytes);
}

static const char *string_at(Arena *arena, ElfFile *file, uint64_t offset) {
  file->is_damaged |= offset >= file->length;
  if (file->is_damaged) return "";
  return copy_string(arena, file->bytes + offset, strnlen(file->bytes + offset, file->length - offset));
}

static void read_sonames(Arena *arena, ElfFile *file, const Elf64_Shdr *section, uint64_t strings,
                         ElfNeeds *needs) {
  for (uint64_t place = 0; place < section->sh_size && !file->is_damaged; place += sizeof(Elf64_Dyn)) {
    Elf64_Dyn entry;
    read_part(file, section->sh_offset + place, &entry, sizeof entry);
    if (entry.d_tag == DT_NEEDED)
      APPEND(arena, needs->sonames, string_at(arena, file, strings + entry.d_un.d_val));
  }
}

static void read_versions(Arena *arena, ElfFile *file, const Elf64_Shdr *section, uint64_t strings,
                          ElfNeeds *needs) {
  static const char prefix[] = "GLIBC_";
  uint64_t place = section->sh_offset;
  for (Elf64_Verneed library = {.vn_next = 1}; library.vn_next != 0; place += library.vn_next) {
    read_part(file, place, &library, sizeof library);
    uint64_t inner = place + library.vn_aux;
    for (Elf64_Vernaux version = {.vna_next = 1}; version.vna_next != 0; inner += version.vna_next) {
      read_part(file, inner, &version, sizeof version);
      const char *name = string_at(arena, file, strings + version.vna_name);
      if (!starts_with(name, prefix)) continue;
      name += strlen(prefix);
      if (isdigit((unsigned char)*name) && strverscmp(name, needs->glibc) > 0) needs->glibc = name;
    }
  }
}

bool read_elf_needs(Arena *arena, const char *bytes, size_t length, ElfNeeds *needs) {
  *needs = (ElfNeeds){.glibc = ""};
  ElfFile file = {bytes, length, false};
  Elf64_Ehdr header;
  read_part(&file, 0, &header, sizeof header);
  if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return false;
  for (uint64_t index = 0; index < header.e_shnum; index++) {
    Elf64_Shdr section, strings;
    read_part(&file, header.e_shoff + index * sizeof section, &section, sizeof section);
    if (section.sh_type != SHT_DYNAMIC && section.sh_type != SHT_GNU_verneed) continue;
    read_part(&file, header.e_shoff + section.sh_link * sizeof strings, &strings, sizeof strings);
    (section.sh_type == SHT_DYNAMIC ? read_sonames : read_versions)(arena, &file, &section, strings.sh_offset,
                                                                    needs);
  }
  return header.e_shnum > 0 && !file.is_damaged;
}

bool is_part_of_glibc(const char *soname) {
  static const char *const stems[] = {"ld-linux",    "libc.so.",    "libm.so.",
                                      "libmvec.so.", "libdl.so.",   "libpthread.so.",
                                      "librt.so.",   "libutil.so.", "libresolv.so."};
  for (int index = 0; index < COUNT_OF(stems); index++)
    if (starts_with(soname, stems[index])) return true;
  return false;
}
