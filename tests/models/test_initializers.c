// The statistics of first values, and which variable gets which.
#include <math.h>

#include "tests/models/trial.h"

static Trial *start_variable(FirstValue first_value, Integers sizes) {
  Module *module = module_create(arena, &diagnostics);
  Builder builder = builder_at_end(module, add_entry(module, "main", -1));
  op_output(&builder, "value",
            read_variable(&builder, "value", dense_tensor(F32, sizes), ROLE_WEIGHT, first_value));
  return start_module(module);
}

static void deviations_follow_the_fans(void **state) {
  (void)state;
  Integers sizes = INTEGERS(5, 40, 100);  // Fans of 200 and 500.
  const double cut = 2 / 0.8796256610342398;
  const struct {
    InitializerType type;
    double variance, reach;  // The latter in standard deviations.
  } cases[] = {
      {INITIALIZER_GLOROT_UNIFORM, 2.0 / 700, sqrt(3)}, {INITIALIZER_GLOROT_NORMAL, 2.0 / 700, cut},
      {INITIALIZER_HE_UNIFORM, 2.0 / 200, sqrt(3)},     {INITIALIZER_HE_NORMAL, 2.0 / 200, cut},
      {INITIALIZER_LECUN_UNIFORM, 1.0 / 200, sqrt(3)},  {INITIALIZER_LECUN_NORMAL, 1.0 / 200, cut},
  };
  for (int index = 0; index < COUNT_OF(cases); index++) {
    Values values = state_of(start_variable(scaled_by_fans(cases[index].type, sizes), sizes), "value");
    double deviation = sqrt(cases[index].variance);
    assert_near(mean_of(values) / deviation, 0, 0.03);
    assert_near(deviation_of(values) / deviation, 1, 0.02);
    assert_near(largest_magnitude(values) / deviation, cases[index].reach - 0.005, 0.00501);
  }
}

static void recurrent_kernels_are_orthonormal(void **state) {
  (void)state;
  const int shapes[][2] = {{1, 4}, {7, 21}, {16, 64}, {31, 124}, {50, 150}};
  for (int index = 0; index < COUNT_OF(shapes); index++) {
    int64_t rows = shapes[index][0], columns = shapes[index][1];
    Values matrix =
        state_of(start_variable((FirstValue){.kind = FIRST_ORTHOGONAL}, INTEGERS(rows, columns)), "value");
    for (int64_t first = 0; first < rows; first++) {
      for (int64_t second = 0; second <= first; second++) {
        double product = 0;
        for (int64_t column = 0; column < columns; column++)
          product += matrix.items[first * columns + column] * matrix.items[second * columns + column];
        assert_near(product, first == second, 1e-6);
      }
    }
  }
}

static void the_seed_decides_the_values(void **state) {
  (void)state;
  const FirstValueKind kinds[] = {FIRST_UNIFORM, FIRST_TRUNCATED_NORMAL, FIRST_ORTHOGONAL};
  for (int index = 0; index < COUNT_OF(kinds); index++) {
    Trial *trial = start_variable((FirstValue){kinds[index], 1}, INTEGERS(8, 32));
    Values first = state_of(trial, "value");
    run_entry(trial, "init", (Feed){.seed = 1});
    assert_true(largest_difference(state_of(trial, "value"), first) > 0.1);
    run_entry(trial, "init", (Feed){.seed = 0});
    assert_same_values(state_of(trial, "value"), first, 0);
  }
}

static Values of_block(const Trial *trial, const char *name) {
  return state_of(trial, format_string(arena, "encoder/%s", name));
}

static void layers_start_as_in_keras(void **state) {
  (void)state;
  Trial *trial = start_model(
      tiny_spec("deepspeech2", OVERRIDES(MODEL "fc_units=400", MODEL "fc_initializer=he_uniform")));
  const double norm[] = {1, 0, 0, 1};
  for (int index = 0; index < COUNT_OF(norm); index++) {
    Values values = of_block(trial, format_string(arena, "conv_module/convs/conv_block/bn/vars/%d", index));
    assert_same_values(values, ((Values){(double[]){norm[index], norm[index]}, 2}), 0);
  }
  const char *cell = "layers/rnn_module/blocks/rnn_block/rnn/%s_layer/cell/vars/%d";
  double remembering[16] = {[4] = 1, 1, 1, 1};
  assert_same_values(of_block(trial, format_string(arena, cell, "forward", 2)), ((Values){remembering, 16}),
                     0);
  Values forward = of_block(trial, format_string(arena, cell, "forward", 0));
  assert_true(largest_difference(forward, of_block(trial, format_string(arena, cell, "backward", 0))) > 0.1);
  assert_near(largest_magnitude(of_block(trial, "fc_module/blocks/fc_block/fc/vars/0")), sqrt(6.0 / 8), 0.01);
  assert_near(largest_magnitude(of_block(trial, "fc_module/blocks/fc_block/fc/vars/1")), 0, 0);
  assert_near(largest_magnitude(state_of(trial, "decoder/vocab/vars/0")), sqrt(6.0 / 405), 0.002);

  trial = start_model(tiny_spec("rnnt", OVERRIDES(MODEL "prediction_embed_dim=200")));
  assert_near(largest_magnitude(state_of(trial, "layers/transducer_prediction/label_encoder/vars/0")), 0.05,
              0.001);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TRIAL_TEST(deviations_follow_the_fans),
      TRIAL_TEST(recurrent_kernels_are_orthonormal),
      TRIAL_TEST(the_seed_decides_the_values),
      TRIAL_TEST(layers_start_as_in_keras),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
