#include <hdf5.h>
#include <unistd.h>

#include "frontend/keras_weights.h"
#include "tests/frontend/fixture.h"

static void write_dataset(hid_t file, const char *path, hid_t type, int rank, const hsize_t *shape,
                          const void *elements) {
  hid_t links = H5Pcreate(H5P_LINK_CREATE), space = H5Screate_simple(rank, shape, NULL);
  H5Pset_create_intermediate_group(links, 1);
  hid_t dataset = H5Dcreate2(file, path, type, space, links, H5P_DEFAULT, H5P_DEFAULT);
  assert_true(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements) >= 0);
  if (H5Tget_class(type) == H5T_OPAQUE)
    H5Aclose(H5Acreate2(dataset, "dtype", H5T_C_S1, space, H5P_DEFAULT, H5P_DEFAULT));
  H5Dclose(dataset);
  H5Sclose(space);
  H5Pclose(links);
}

static void write_sample(void) {
  hid_t file = H5Fcreate("w.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT), opaque = H5Tcreate(H5T_OPAQUE, 2);
  write_dataset(file, "dense/vars/0", H5T_NATIVE_DOUBLE, 2, (hsize_t[]){2, 3},
                (double[]){1, 2, 3, 4, 5, 6.5});
  write_dataset(file, "optimizer/vars/0", H5T_NATIVE_INT, 0, NULL, &(int){7});
  write_dataset(file, "dense/vars/1", opaque, 1, (hsize_t[]){2}, (uint16_t[]){0x3F80, 0xC020});
  write_dataset(file, "label", H5T_C_S1, 0, NULL, "x");
  H5Tclose(opaque);
  H5Fclose(file);
}

static KerasWeights *open_weights(const char *path) {
  return keras_weights_open(fixture.arena, path, &fixture.diagnostics);
}

static float *read_named(const KerasWeights *weights, const char *path) {
  return keras_weights_read(fixture.arena, weights, keras_weights_find(weights, path), &fixture.diagnostics);
}

static void lists_and_converts_datasets(void **state) {
  (void)state;
  write_sample();
  KerasWeights *weights = open_weights("w.h5");
  assert_int_equal(weights->dataset_count, 4);
  const KerasDataset *kernel = &weights->datasets[0];
  assert_string_equal(kernel->path, "dense/vars/0");
  assert_true(kernel->rank == 2 && kernel->shape[0] == 2 && kernel->shape[1] == 3 &&
              kernel->element_count == 6);
  assert_memory_equal(read_named(weights, "dense/vars/0"), ((float[]){1, 2, 3, 4, 5, 6.5F}),
                      6 * sizeof(float));
  assert_memory_equal(read_named(weights, "dense/vars/1"), ((float[]){1, -2.5F}), 2 * sizeof(float));
  assert_true(*read_named(weights, "optimizer/vars/0") == 7);
  assert_null(keras_weights_find(weights, "dense"));
  assert_null(read_named(weights, "label"));
  assert_string_equal(take_messages(), "w.h5: error: the dataset 'label' does not hold numbers\n");
  keras_weights_close(weights);
}

static void explains_bad_files(void **state) {
  (void)state;
  assert_null(open_weights("w.h5"));
  assert_contains(take_messages(), "w.h5: error: cannot read the weights: No such file");
  save("w.h5", "text");
  assert_null(open_weights("w.h5"));
  assert_contains(take_messages(), "not an HDF5 file");
  H5Fclose(H5Fcreate("w.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  assert_null(open_weights("w.h5"));
  assert_contains(take_messages(), "holds no arrays");
  hid_t old = H5Fcreate("w.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  write_dataset(old, "model_weights/dense/kernel:0", H5T_NATIVE_INT, 0, NULL, &(int){7});
  H5Fclose(old);
  assert_null(open_weights("w.h5"));
  assert_contains(take_messages(), "the layout of Keras 2");
  write_sample();
  assert_int_equal(truncate("w.h5", 1000), 0);
  assert_null(open_weights("w.h5"));
  assert_contains(take_messages(), "cut short");
}

static void reads_what_keras_wrote(void **state) {
  (void)state;
  KerasWeights *weights = open_weights(shared_path("conformance/rnnt/model.weights.h5"));
  const KerasDataset *kernel = keras_weights_find(weights, "joint_net/ffn_out/vars/0");
  assert_true(kernel->rank == 2 && kernel->shape[0] == 33 && kernel->shape[1] == 29);
  for (int index = 0; index < weights->dataset_count; index++)
    assert_non_null(read_named(weights, weights->datasets[index].path));
  keras_weights_close(weights);
}

int main(void) {
  const struct CMUnitTest tests[] = {TEST(lists_and_converts_datasets), TEST(explains_bad_files),
                                     TEST(reads_what_keras_wrote)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
