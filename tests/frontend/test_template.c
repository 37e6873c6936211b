#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "frontend/template/render.h"
#include "tests/frontend/fixture.h"

static const Passage *render_file(const char *path, const char *const *variables) {
  return template_render(fixture.arena, path, variables, count_strings(variables), &fixture.diagnostics);
}

static void assert_renders(const char *path, const char *const *variables, const char *expected) {
  const Passage *passage = render_file(path, variables);
  assert_string_equal(take_messages(), "");
  assert_string_equal(passage->text.bytes, expected);
}

// A template, and what Jinja 3.1 makes of it with the variables width=144 and mode=fast.
static const char *const jinja_cases[][2] = {
    {"a\r\nb\rc\n\n", "a\nb\nc\n"},
    {"{epoch:02d} { {# gone #}} %}", "{epoch:02d} { } %}"},
    {"a \n {%- if true -%} \n b \n{%+ endif %} {{- 1 -}} \n {#- c -#} d", "ab \n1d"},
    {"{% raw %}{{ x }}{% if %} {%- endraw %}!", "{{ x }}{% if %}!"},
    {"{{ 1 + 2 * 3 }} {{ (1 + 2) * 3 }} {{ 2 ** 3 ** 2 }} {{ -2 ** 2 }} {{ 2 ** -1 }}", "7 9 64 4 0.5"},
    {"{{ 7 / 2 }} {{ 4 / 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7.5 // 2 }} {{ 0 * -1 }}", "3.5 2.0 -4 2 3.0 0"},
    {"{{ 1e-6 }} {{ 0.0001 }} {{ 1e3 }} {{ 1e16 }} {{ 10_000 }} {{ 0.1 + 0.2 }}",
     "1e-06 0.0001 1000.0 1e+16 10000 0.30000000000000004"},
    {"{{ 'a' ~ 1 ~ none ~ true ~ 2 * 3 }} {{ 'x' + \"}}\\n\" }}{{ 'ab' * 2 }}", "a1NoneTrue6 x}}\nabab"},
    {"{{ [1, 'a', [2.0],] }} {{ {'k': {'j': none}} }} {{ [0] * 3 + [1] }}",
     "[1, 'a', [2.0]] {'k': {'j': None}} [0, 0, 0, 1]"},
    {"{{ 1 < 2 <= 2 }} {{ 3 > 2 > 2 }} {{ 'a' != 'b' }} {{ [1] == [1.0] }}", "True False True True"},
    {"{{ 2 in [1, 2] }} {{ 'as' not in mode }} {{ 'k' in {'k': 1} }}", "True False True"},
    {"{{ 0 or 'b' }} {{ 1 and [] }} {{ not 1 == 2 }} {{ nothing or 3 }}", "b [] True 3"},
    {"{{ 1 if mode == 'fast' else 2 }}|{{ 1 if nothing }}|{{ 1 if false else 2 if true else 3 }}", "1||2"},
    {"{{ [[1, 2]].0.1 }} {{ [1, 2][-1] }} {{ {'a': 1}.a }} {{ 'h\xC3\xA9llo'[1:3] }} {{ [1, 2, 3][::-1] }}",
     "2 2 1 \xC3\xA9l [3, 2, 1]"},
    {"{{ nothing | default(4) }} {{ mode | d('x') }} {{ '' | default('e', boolean=true) }}", "4 fast e"},
    {"{{ width | int // 4 }} {{ width | float }} {{ 'x' | int(7) }} {{ -3 | abs }} {{ 2.7 | int }}",
     "36 144.0 7 3 2"},
    {"{{ 2.5 | round }} {{ 2.675 | round(2) }} {{ 2.1 | round(0, 'ceil') }}", "2.0 2.67 3.0"},
    {"{{ mode | upper }} {{ ' A ' | trim | lower }} {{ mode | replace('as', 'oo') }} {{ mode | length }}",
     "FAST a foot 4"},
    {"{{ 'a,,b'.split(',') }} {{ ' a  b'.split() }} {{ '-'.join(['a', 'b']) }} {{ mode.endswith('st') }}",
     "['a', '', 'b'] ['a', 'b'] a-b True"},
    {"{% set l = [2, 9, 1] %}{{ l | min }}{{ l | max }}{{ l | sum }}{{ l | first }}{{ l | last }} {{ l | "
     "join(',') }}",
     "191221 2,9,1"},
    {"{{ mode is defined }} {{ x is not defined }} {{ 4 is even }} {{ 9 is divisibleby 3 }} {{ 1 is string "
     "}}",
     "True True True True False"},
    {"{% if width | int > 200 %}a{% elif mode %}b{% else %}c{% endif %}", "b"},
    {"{% for i in range(1, 8, 2) if i != 3 %}{{ loop.index }}:{{ i }}{{ ',' if not loop.last }}{% endfor %}",
     "1:1,2:5,3:7"},
    {"{% for k, v in {'a': 1, 'b': 2}.items() %}{{ k }}{{ v }}{% endfor %}{% for i in [] %}{% else %}!{% "
     "endfor %}",
     "a1b2!"},
    {"{% set n = 0 %}{% for i in [1, 2] %}{% set n = n + i %}{{ n }}{% endfor %}{{ n }}", "120"},
    {"{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ b }}{{ {'a': a}.get('c', 5) }}", "25"},
    {"{% set t %}a\n\nb{{ 1 }}{% endset %}{{ t | indent(2) }}", "a\n\n  b1"},
    {"<{{ nothing }}|{{ 'a' ~ nothing ~ 'b' }}|{{ {'a': 1}.b }}>", "<|ab|>"},
};

static void renders_as_jinja_does(void **state) {
  (void)state;
  for (int index = 0; index < COUNT_OF(jinja_cases); index++) {
    save("t",
         format_string(fixture.arena, "{%% if width and mode %%}{%% endif %%}%s", jinja_cases[index][0]));
    assert_renders("t", STRINGS("width=144", "mode=fast"), jinja_cases[index][1]);
  }
}

static void reports_errors_at_their_line(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"\n{{ 1 +", "t:2: error: this tag has no closing '}}'"},
      {"\n\n{{ 1 + }}", "t:3: error: expected a value, found '}}'"},
      {"{{ 'a }}", "no closing quote"},
      {"{# a", "no closing '#}'"},
      {"\n{% if 1 %}\n{% endfor %}", "t:2: error: this block has no 'endif'"},
      {"\n{% endif %}", "t:2: error: this 'endif' belongs to no open block"},
      {"{% macro f() %}{% endmacro %}", "the tag 'macro' is not supported"},
      {"{{ x | defualt(1) }}", "unknown filter 'defualt'; did you mean 'default'?"},
      {"{{ x | replace(1) }}", "'replace' needs the argument 'new'"},
      {"{{ x | upper(1) }}", "'upper' does not take this argument"},
      {"{{ 1 +\n1 / 0 }}", "t:2: error: division by zero"},
      {"{{ 10 ** 30 }}", "out of range"},
      {"{{ [] - 1 }}", "'-' does not apply to a list and a number"},
      {"{{ 'wide' | int }}", "'wide' is not a number"},
      {"{% set a, b = [1] %}", "cannot unpack 1 values into 2 names"},
      {"{% for x in rows %}{% endfor %}", "'rows' is undefined"},
      {"{% if depth % 2 %}{% endif %}", "'depth' is undefined"},
      {"{{ width * 2 }}", "'width' is text; write (width | int)"},
      {"{{ width == 144 }}", "'width' is text and never equals a number"},
      {"{% if flag %}{% endif %}", "'flag' is the text 'false', which counts as true"},
      {"\n{% include 'absent' %}", "t:2: error: cannot find 'absent'"},
      {"{% include 't' %}", "imports nest more than 32 files deep"},
      {"{% for i in range(10 ** 12) %}{% endfor %}", "expands to more than"},
      {"{{ 'x' * 10 ** 12 }}", "expands to more than"},
      {"{% set r = range(999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
       "expands to more than"},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    save("t", cases[index][0]);
    assert_null(render_file("t", STRINGS("width=144", "flag=false")));
    assert_contains(take_messages(), cases[index][1]);
    assert_int_equal(fixture.diagnostics.error_count, index + 1);
  }
  assert_null(render_file("t", STRINGS("width")));
  assert_contains(take_messages(), "--var width: expected NAME=VALUE");
  assert_null(render_file("absent", NULL));
  assert_contains(take_messages(), "absent: error: cannot read the config: No such file");
}

static void unread_variables_draw_a_warning(void **state) {
  (void)state;
  save("t", "{% set size = 1 %}{{ size }} {{ dropout | default(0) }}");
  assert_renders("t", STRINGS("dropout=2", "repodir=."), "1 2");
  assert_string_equal(render_file("t", STRINGS("dropuot=2"))->text.bytes, "1 0");
  assert_contains(take_messages(), "warning: --var dropuot has no effect: did you mean 'dropout'?");
  assert_string_equal(render_file("t", STRINGS("size=2"))->text.bytes, "1 0");
  assert_contains(take_messages(), "warning: --var size has no effect: the config does not read it, or sets");
}

static void bounds_nesting(void **state) {
  (void)state;
  static const char *const cases[][3] = {
      {"{{", "(", "}}"}, {"{{", "1+", "1}}"}, {"{{", "not ", "1}}"}, {"", "{%if 1%}", ""}};
  for (int index = 0; index < COUNT_OF(cases); index++) {
    Text source = text_create(fixture.arena);
    for (int repeat = 0; repeat <= 20000; repeat++) text_print(&source, "%s", cases[index][repeat > 0]);
    text_print(&source, "%s", cases[index][2]);
    save("t", source.bytes);
    assert_null(render_file("t", NULL));
    assert_contains(take_messages(), "nests more than 200 levels deep");
  }
}

static void imports_and_includes(void **state) {
  (void)state;
  save("part", "{% set size = 1 %}{% set size = size + 1 %}<{{ outer }}>\n");
  save("t",
       "{% set outer = 'o' %}{% import 'part' as a with context %}{% import 'part' as b %}"
       "{% from 'part' import size as n %}{{ a }}{{ b }}{{ a.size }}{{ n }}{{ a.outer }}"
       "{% include 'part' %}{{ size }}{% include 'absent' ignore missing %}");
  assert_renders("t", NULL, "<o><>22<o>");
}

static void repodir_is_where_the_imports_are(void **state) {
  (void)state;
  save("repo/lib/leaf", "leaf");
  save("repo/lib/branch", "{% include 'lib/leaf' %} {{ repodir.split('/') | last }}");
  save("repo/a/b/t", "{% include 'lib/branch' %}");
  assert_renders("repo/a/b/t", NULL, "leaf repo");

  save("repo/a/b/indirect", "{% include 't' %}");
  assert_renders("repo/a/b/indirect", NULL, "leaf repo");

  save("other/lib/branch", "chosen");
  assert_renders("repo/a/b/t", STRINGS("repodir=other"), "chosen");
  assert_int_equal(chdir("other"), 0);
  assert_renders("../repo/a/b/t", NULL, "chosen");
}

static void reads_files_as_editors_save_them(void **state) {
  (void)state;
  save("t", "\xEF\xBB\xBFk: {{ 1 }}\r\n");
  assert_renders("t", NULL, "k: 1");
  assert_true(write_file(fixture.arena, "t", "\xFF\xFEk\0\xE9\0\r\0\n\0", 10));
  assert_renders("t", NULL, "k\xC3\xA9");
  assert_true(write_file(fixture.arena, "t", "\xFE\xFF\0k\0\xE9", 6));
  assert_renders("t", NULL, "k\xC3\xA9");
  assert_true(write_file(fixture.arena, "t", "a\0b", 3));
  assert_null(render_file("t", NULL));
  assert_contains(take_messages(), "not a text file");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(renders_as_jinja_does),
      TEST(reports_errors_at_their_line),
      TEST(unread_variables_draw_a_warning),
      TEST(bounds_nesting),
      TEST(imports_and_includes),
      TEST(repodir_is_where_the_imports_are),
      TEST(reads_files_as_editors_save_them),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
