
#include "frontend/document/document.h"
#include "frontend/document/number.h"
#include "frontend/template/render.h"
#include "tests/frontend/fixture.h"

static const Item *parse(const char *source, const char *const *variables) {
  save("t", source);
  const Passage *passage =
      template_render(fixture.arena, "t", variables, count_strings(variables), &fixture.diagnostics);
  assert_non_null(passage);
  return document_parse(fixture.arena, passage, &fixture.diagnostics);
}

// As in "(a=1 b=(2 null))".
static const char *outline(const Item *item) {
  assert_non_null(item);
  if (item->kind == ITEM_NULL || item->kind == ITEM_SCALAR)
    return item->kind == ITEM_NULL ? "null" : item->text;
  Text text = text_create(fixture.arena);
  for (int index = 0; index < item->children.count; index++) {
    const Item *child = &item->children.items[index];
    if (index > 0) text_print(&text, " ");
    if (item->kind == ITEM_MAPPING) text_print(&text, "%s=", child->key);
    text_print(&text, "%s", outline(child));
  }
  return format_string(fixture.arena, "(%s)", text.bytes);
}

static void expands_anchors_and_merges(void **state) {
  (void)state;
  const Item *root =
      parse("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: ~}\nc: {<<: [*a, *b], x: 3}\nd: *a\n---\n", NULL);
  assert_string_equal(outline(root), "(a=(x=1 y=1) b=(y=2 z=null) c=(x=3 y=1 z=null) d=(x=1 y=1))");
}

static void variables_stay_text(void **state) {
  (void)state;
  static const char *const values[] = {"a: b", "x #y", "'\"\\", "a\nb: c", "[1, 2]", "*a",
                                       " ",    "",     "null",  "{{ 1 }}", "\xFF",   "stapes0variable0_"};
  static const char *const templates[] = {"k: {{ v }}",        "k: \"{{ v }}\"",
                                          "k: '{{ v ~ '' }}'", "{ k: {{ v }} }",
                                          "k: |-\n  {{ v }}",  "{{ 'k: ' ~ v | replace('?', '!') }}",
                                          "{{ {'k': v} }}"};
  for (int value = 0; value < COUNT_OF(values); value++) {
    for (int index = 0; index < COUNT_OF(templates); index++) {
      const Item *root =
          parse(templates[index], STRINGS(format_string(fixture.arena, "v=%s", values[value])));
      assert_string_equal(outline(root), format_string(fixture.arena, "(k=%s)", values[value]));
      assert_int_equal(root->children.items[0].kind, ITEM_SCALAR);
    }
  }
  assert_string_equal(outline(parse("k: stapes0variable0_ {{ v }}", STRINGS("v=1"))),
                      "(k=stapes0variable0_ 1)");
}

static void undefined_variables_mark_their_scalars(void **state) {
  (void)state;
  const Item *root = parse(
      "{% set p = dir ~ '/x' %}\na: {{ p | upper }}\nb: {{ n * 2 }}\nc: {{ dir }}/y\nd: 1 # {{ n }}", NULL);
  assert_string_equal(document_find(root, "a")->undefined_variable, "dir");
  assert_string_equal(document_find(root, "b")->undefined_variable, "n");
  assert_string_equal(document_find(root, "c")->undefined_variable, "dir");
  assert_null(document_find(root, "d")->undefined_variable);
}

static void items_know_their_template_line(void **state) {
  (void)state;
  save("part", "{# two\nlines #}\nx: 1\ny: 2\n");
  const Item *root = parse(
      "{% import 'part' as part %}\n{% for i in [1, 2] -%}\n\nk{{ i }}: 1\n{% endfor %}\n"
      "nested:\n  {{ part | indent(2) }}\n{{ 'last' }}: 1",
      NULL);
  const Item *inner = document_find(document_find(root, "nested"), "y");
  assert_string_equal(inner->location.file, "part");
  assert_int_equal(inner->location.line, 4);
  assert_int_equal(document_find(root, "k2")->location.line, 4);
  assert_int_equal(document_find(root, "last")->location.line, 8);
}

static void reports_bad_yaml(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"a: 1\n{# #}\na: 2", "t:3: error: the key 'a' is given twice; the first is at t:1"},
      {"{#\n#}a: 1\n b: 2", "t:3: error: bad YAML"},
      {"a:\n\tb: 1", "t:2: error: bad YAML: replace the tab"},
      {"k:\xC2\xA0x\nl: 1", "t:1: error: bad YAML: replace the no-break space"},
      {"a: 1\n# caf\xE9 noir", "t:2: error: invalid trailing UTF-8 octet; save the config as UTF-8"},
      {"a: &a [*a]", "no anchor '&a'"},
      {"a: {<<: 1}", "'<<' needs a mapping"},
      {"a: !include b", "the YAML tag '!include' is not supported"},
      {"a: 1\n---\nb: 2", "t:3: error: a config is one YAML document"},
      {"a: 1\n{{ part }}\nb: 2", "t:2: error: 'part' is undefined"},
      {"{{ part }}\nb: 2", "t:1: error: 'part' is undefined"},
      {"[a]: 1", "a key must be text"},
      {"a: \"\\0\"", "NUL"},
      {"{{ '[' * 100 }}", "nests more than 64 levels deep"},
      {"a: &a { {% for i in range(999) %}k{{ i }}: 0, {% endfor %} }\nb: [{{ '{<<: *a},' * 999 }}]",
       "more than 200000 values"},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    assert_null(parse(cases[index][0], NULL));
    assert_contains(take_messages(), cases[index][1]);
  }
}

static void overrides_change_one_value(void **state) {
  (void)state;
  const Item *root = parse("a: &a {x: [1, 2]}\nb: *a\nc:", NULL);
  static const char *const cases[][2] = {
      {"b.x.1=5", "(a=(x=(1 2)) b=(x=(1 5)) c=null)"},
      {"c.d.e=a: b #=.", "(a=(x=(1 2)) b=(x=(1 2)) c=(d=(e=a: b #=.)))"},
      {"a={y: [3]}", "(a=(y=(3)) b=(x=(1 2)) c=null)"},
  };
  for (int index = 0; index < COUNT_OF(cases); index++)
    assert_string_equal(
        outline(document_override(fixture.arena, root, cases[index][0], &fixture.diagnostics)),
        cases[index][1]);
  static const char *const errors[][2] = {
      {"a.x", "--set a.x: error: expected KEY.PATH=VALUE"},
      {"a..x=1", "expected KEY.PATH=VALUE"},
      {"a.x.2=1", "'2' is not a position in this list of 2"},
      {"a.x.0.y=1", "'y' cannot be set inside"},
      {"a=[1", "--set a=[1: error: bad YAML"},
  };
  for (int index = 0; index < COUNT_OF(errors); index++) {
    assert_null(document_override(fixture.arena, root, errors[index][0], &fixture.diagnostics));
    assert_contains(take_messages(), errors[index][1]);
  }
}

static void reads_numbers_and_arithmetic(void **state) {
  (void)state;
  static const struct {
    const char *text;
    double value;
  } cases[] = {{"1e-6", 1e-6}, {"10_000", 10000}, {".5", 0.5},        {"0.05/(144**0.5)", 0.05 / 12},
               {"-2**2", -4},  {"2**3**2", 512},  {"4 ** -0.5", 0.5}, {"1 - 2 - 3 * 2", -7},
               {"0x10", 16}};
  double number;
  for (int index = 0; index < COUNT_OF(cases); index++) {
    assert_true(parse_config_number(cases[index].text, &number));
    assert_true(number == cases[index].value);
  }
  static const char *const bad[] = {"",    "nan", ".inf", "1e999", "1/0",   "(1",
                                    "1 2", "0,5", "010",  "1**",   "()**0", "2//1"};
  for (int index = 0; index < COUNT_OF(bad); index++) assert_false(parse_config_number(bad[index], &number));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(expands_anchors_and_merges),
      TEST(variables_stay_text),
      TEST(undefined_variables_mark_their_scalars),
      TEST(items_know_their_template_line),
      TEST(reports_bad_yaml),
      TEST(overrides_change_one_value),
      TEST(reads_numbers_and_arithmetic),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
