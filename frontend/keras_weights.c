#include "frontend/keras_weights.h"

#include <errno.h>
#include <hdf5.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

// A dataset's header can claim any size, whatever the file's.
#define MOST_ELEMENTS ((int64_t)1 << 31)

typedef struct {
  Arena *arena;
  LIST(KerasDataset) datasets;
} Listing;

static bool read_shape(Arena *arena, hid_t object, KerasDataset *dataset) {
  hsize_t sizes[H5S_MAX_RANK];
  hid_t space = H5Dget_space(object);
  dataset->rank = H5Sget_simple_extent_dims(space, sizes, NULL);
  dataset->element_count = H5Sget_simple_extent_npoints(space);
  H5Sclose(space);
  if (dataset->rank < 0) return false;
  int64_t *shape = NEW_ARRAY(arena, int64_t, dataset->rank);
  for (int axis = 0; axis < dataset->rank; axis++) shape[axis] = (int64_t)sizes[axis];
  dataset->shape = shape;
  return true;
}

// Links that are not hard may lead to other files, and Keras writes none.
static herr_t list_link(hid_t group, const char *path, const H5L_info_t *link, void *context) {
  Listing *listing = context;
  if (link->type != H5L_TYPE_HARD) return 0;
  hid_t object = H5Oopen(group, path, H5P_DEFAULT);
  if (object < 0) return -1;
  bool readable = true;
  if (H5Iget_type(object) == H5I_DATASET) {
    KerasDataset dataset = {.path = copy_string(listing->arena, path, strlen(path))};
    readable = read_shape(listing->arena, object, &dataset);
    APPEND(listing->arena, listing->datasets, dataset);
  }
  H5Oclose(object);
  return readable ? 0 : -1;
}

static int compare_paths(const void *left, const void *right) {
  return strcmp(((const KerasDataset *)left)->path, ((const KerasDataset *)right)->path);
}

static hid_t open_file(const char *path, Diagnostics *diagnostics) {
  Location location = {path, 0};
  if (access(path, R_OK) != 0) {
    report_error(diagnostics, location, "cannot read the weights: %s", strerror(errno));
    return H5I_INVALID_HID;
  }
  hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
  if (file < 0 && H5Fis_hdf5(path) > 0)
    report_error(diagnostics, location, "this HDF5 file is cut short, damaged or still being written");
  else if (file < 0)
    report_error(diagnostics, location,
                 "this is not an HDF5 file; expected the .weights.h5 that Keras's save_weights writes");
  return file;
}

// Keras 2 names a file's layers in an attribute, which a whole model's file has on a group.
static bool is_of_keras_2(hid_t file) {
  return H5Aexists(file, "layer_names") > 0 || H5Lexists(file, "model_weights", H5P_DEFAULT) > 0;
}

static const char *list_datasets(hid_t file, Listing *listing) {
  if (is_of_keras_2(file))
    return "this file has the layout of Keras 2, as TensorFlowASR wrote it before version 3; only Keras 3's "
           ".weights.h5 can be read";
  if (H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, list_link, listing) < 0)
    return "this HDF5 file is damaged";
  return listing->datasets.count > 0 ? NULL : "this HDF5 file holds no arrays";
}

KerasWeights *keras_weights_open(Arena *arena, const char *path, Diagnostics *diagnostics) {
  H5Eset_auto2(H5E_DEFAULT, NULL, NULL);  // Or the library prints its own stack of errors.
  hid_t file = open_file(path, diagnostics);
  if (file < 0) return NULL;
  Listing listing = {.arena = arena};
  const char *problem = list_datasets(file, &listing);
  if (problem != NULL) {
    report_error(diagnostics, (Location){path, 0}, "%s", problem);
    H5Fclose(file);
    return NULL;
  }
  qsort(listing.datasets.items, (size_t)listing.datasets.count, sizeof(KerasDataset), compare_paths);
  KerasWeights weights = {path, listing.datasets.items, listing.datasets.count, file};
  return arena_copy(arena, &weights, sizeof weights);
}

void keras_weights_close(KerasWeights *weights) { H5Fclose(weights->handle); }

const KerasDataset *keras_weights_find(const KerasWeights *weights, const char *path) {
  KerasDataset wanted = {.path = path};
  return bsearch(&wanted, weights->datasets, (size_t)weights->dataset_count, sizeof wanted, compare_paths);
}

// Keras saves bfloat16 as opaque pairs of bytes, and says so in an attribute.
static bool read_bfloat16(Arena *arena, hid_t object, hid_t type, float *elements, int64_t count) {
  uint16_t *halves = NEW_ARRAY(arena, uint16_t, count);
  if (H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, halves) < 0) return false;
  for (int64_t index = 0; index < count; index++) {
    uint32_t bits = (uint32_t)halves[index] << 16;
    memcpy(&elements[index], &bits, sizeof bits);
  }
  return true;
}

// What is wrong with the dataset, or NULL once it has been read.
static const char *read_elements(Arena *arena, hid_t object, float *elements, int64_t count) {
  hid_t type = H5Dget_type(object);
  H5T_class_t type_class = H5Tget_class(type);
  const char *problem = "is damaged, or compressed in a way that this HDF5 library lacks";
  if (type_class == H5T_OPAQUE && H5Tget_size(type) == 2 && H5Aexists(object, "dtype") > 0) {
    if (read_bfloat16(arena, object, type, elements, count)) problem = NULL;
  } else if (type_class != H5T_FLOAT && type_class != H5T_INTEGER && type_class != H5T_NO_CLASS) {
    problem = "does not hold numbers";
  } else if (H5Dread(object, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements) >= 0) {
    problem = NULL;
  }
  H5Tclose(type);
  return problem;
}

float *keras_weights_read(Arena *arena, const KerasWeights *weights, const KerasDataset *dataset,
                          Diagnostics *diagnostics) {
  const char *problem = "has more than 2^31 elements";
  if (dataset->element_count >= 0 && dataset->element_count <= MOST_ELEMENTS) {
    float *elements = NEW_ARRAY(arena, float, dataset->element_count);
    hid_t object = H5Dopen2(weights->handle, dataset->path, H5P_DEFAULT);
    problem = read_elements(arena, object, elements, dataset->element_count);
    H5Dclose(object);
    if (problem == NULL) return elements;
  }
  report_error(diagnostics, (Location){weights->path, 0}, "the dataset '%s' %s", dataset->path, problem);
  return NULL;
}

// The file is built in memory, as the library does not recover from a disk that fails under it. It still
// looks for a file of the name it is given, so that name is one that cannot exist.
static hid_t create_in_memory(void) {
  enum { GROWTH = 1 << 24 };
  hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_core(access, GROWTH, false);
  hid_t file = H5Fcreate("/dev/null/weights", H5F_ACC_TRUNC, H5P_DEFAULT, access);
  H5Pclose(access);
  return file;
}

static bool add_dataset(hid_t file, const KerasDataset *dataset, const void *elements) {
  hsize_t sizes[H5S_MAX_RANK];
  for (int axis = 0; axis < dataset->rank; axis++) sizes[axis] = (hsize_t)dataset->shape[axis];
  hid_t space = H5Screate_simple(dataset->rank, sizes, NULL);
  hid_t linking = H5Pcreate(H5P_LINK_CREATE), creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_create_intermediate_group(linking, 1);
  H5Pset_obj_track_times(creation, false);  // Equal weights make equal files.
  hid_t object = H5Dcreate2(file, dataset->path, H5T_IEEE_F32LE, space, linking, creation, H5P_DEFAULT);
  bool added = H5Dwrite(object, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements) >= 0;
  H5Dclose(object);
  H5Pclose(creation);
  H5Pclose(linking);
  H5Sclose(space);
  return added;
}

// NULL on failure.
static void *image_of(Arena *arena, hid_t file, size_t *length) {
  ssize_t needed = H5Fflush(file, H5F_SCOPE_LOCAL) < 0 ? -1 : H5Fget_file_image(file, NULL, 0);
  if (needed <= 0) return NULL;
  *length = (size_t)needed;
  void *image = arena_allocate(arena, *length);
  return H5Fget_file_image(file, image, *length) < 0 ? NULL : image;
}

bool keras_weights_write(Arena *arena, const char *path, const KerasDataset *datasets, int count,
                         KerasSource *source, void *context, Diagnostics *diagnostics) {
  H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
  hid_t file = create_in_memory();
  // Some versions of Keras expect the model's own group of variables, although it is empty.
  bool supplied = true,
       built = H5Gclose(H5Gcreate2(file, "vars", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)) >= 0;
  for (int index = 0; built && index < count; index++) {
    const void *elements = source(context, index);
    supplied = elements != NULL;
    built = supplied && add_dataset(file, &datasets[index], elements);
  }
  size_t length = 0;
  void *image = built ? image_of(arena, file, &length) : NULL;
  H5Fclose(file);
  if (!supplied) return false;
  return (image != NULL && write_file(arena, path, image, length)) ||
         report_error(diagnostics, (Location){path, 0}, "cannot be written: %s",
                      image != NULL ? strerror(errno) : "the HDF5 library could not build it in memory");
}
