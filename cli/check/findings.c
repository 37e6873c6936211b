#include "cli/check/findings.h"

#include <string.h>

#include "base/map.h"

void add_finding(Findings *findings, Finding finding) { APPEND(findings->arena, findings->list, finding); }

int count_findings(const Findings *findings, Verdict verdict) {
  int count = 0;
  for (int index = 0; index < findings->list.count; index++)
    count += findings->list.items[index].verdict == verdict;
  return count;
}

// A subject's findings, with those of one bucket side by side.
typedef LIST(const Finding *) Group;

static bool in_same_bucket(const Finding *left, const Finding *right) {
  return left->bucket == NULL || right->bucket == NULL ? left->bucket == right->bucket
                                                       : same_string(left->bucket, right->bucket);
}

// Of equals, the last bucket is the largest.
static Digest digest_of(Arena *arena, const Group *group) {
  const Finding *heaviest = group->items[0];
  int other_buckets = 0;
  for (int index = 1; index < group->count; index++) {
    if (group->items[index]->weight >= heaviest->weight) heaviest = group->items[index];
    other_buckets += !in_same_bucket(group->items[index], group->items[index - 1]);
  }
  Text changes = text_create(arena), buckets = text_create(arena);
  for (int index = 0; index < group->count; index++)
    if (in_same_bucket(group->items[index], heaviest))
      text_print(&changes, "%s%s", changes.length > 0 ? ", " : "", group->items[index]->change);
  if (heaviest->bucket != NULL) text_print(&buckets, "bucket %s", heaviest->bucket);
  if (heaviest->bucket != NULL && other_buckets > 0) text_print(&buckets, " and %d more", other_buckets);
  return (Digest){heaviest->subject, changes.bytes, buckets.bytes, heaviest->weight};
}

DigestList digest_findings(const Findings *findings, Topic topic, Verdict verdict) {
  Arena *arena = findings->arena;
  Map by_subject = {.arena = arena};
  LIST(Group *) groups = {0};
  for (int index = 0; index < findings->list.count; index++) {
    const Finding *finding = &findings->list.items[index];
    if (finding->topic != topic || finding->verdict != verdict) continue;
    void **slot = map_slot(&by_subject, finding->subject, strlen(finding->subject));
    if (*slot == NULL) {
      *slot = NEW(arena, Group);
      APPEND(arena, groups, *slot);
    }
    Group *group = *slot;
    APPEND(arena, *group, finding);
  }
  // By insertion, which keeps equals in the order of the model.
  DigestList digests = {0};
  for (int index = 0; index < groups.count; index++) {
    Digest digest = digest_of(arena, groups.items[index]);
    APPEND(arena, digests, digest);
    int place = index;
    for (; place > 0 && digests.items[place - 1].weight < digest.weight; place--)
      digests.items[place] = digests.items[place - 1];
    digests.items[place] = digest;
  }
  return digests;
}
