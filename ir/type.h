// Tensor types, and the padding that they carry.
#pragma once

#include "ir/size.h"

enum { MAX_RANK = 8 };

typedef struct Node Node;

typedef enum { F32, I32, BOOL } Element;

// An axis with `lengths` is padded: elements at or past the length may hold anything, and mean nothing.
// `lengths` is a dense i32 value: a scalar, or one length for each index of the tensor's axis 0.
typedef struct {
  Size size;
  Node *lengths;
} Axis;

typedef struct {
  Element element;
  int rank;
  Axis axes[MAX_RANK];
} Type;

typedef struct {
  int count;
  int64_t items[MAX_RANK];
} Integers;

#define INTEGERS(...) ((Integers){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define NO_INTEGERS ((Integers){0})
#define TENSOR(element, ...) dense_tensor(element, INTEGERS(__VA_ARGS__))
#define SCALAR(element) dense_tensor(element, NO_INTEGERS)

bool contains(Integers list, int64_t item);
void append_integer(Integers *list, int64_t item);
Integers integer_range(int64_t begin, int64_t end);
bool same_integers(Integers left, Integers right);

Type dense_tensor(Element element, Integers sizes);
Type with_element(Type type, Element element);
Type without_padding(Type type);
// Past MAX_RANK the result has the rank MAX_RANK + 1, which the builder rejects.
Type insert_axis(Type type, int position, Axis axis);
Type remove_axis(Type type, int position);

bool same_sizes(const Type *left, const Type *right);
// True for one node, and for two that compute the same thing in the same way. NULL equals only NULL.
bool same_lengths(const Node *left, const Node *right);
bool same_type(const Type *left, const Type *right);
bool is_static(const Type *type);
bool is_padded_by_row(Axis axis);
Integers padded_axes(const Type *type);
Integers axes_padded_by_row(const Type *type);

// For static types only.
int64_t element_count(const Type *type);
Integers dense_strides(const Type *type);

const char *element_name(Element element);
// For messages, as in "f32[4, 200 padded, 144]".
const char *describe_type(const SizeTable *sizes, const Type *type);
