#include "codegen/constants.h"

#include <math.h>
#include <string.h>

#include "base/f16.h"

// How far apart in memory the elements along each axis are. A pack's columns also jump from panel to panel.
typedef struct {
  Integers strides;
  int64_t column_axis, panel_width, panel_stride;
} Layout;

static Layout layout_of(const Node *value) {
  Layout layout = {stored_strides(value), .column_axis = -1};
  if (value->op != OP_PACK) return layout;
  const Attributes *pack = &value->attributes;
  layout.column_axis = pack->axis;
  int64_t stride = layout.panel_width = pack->count;
  for (int place = pack->axes.count; place >= 0; place--) {
    if (place == pack->chunk) {
      layout.panel_stride = stride;
      stride *= ceil_divide(size_of(value, (int)pack->axis), pack->count);
    }
    if (place == 0) break;
    int axis = (int)pack->axes.items[place - 1];
    layout.strides.items[axis] = stride;
    stride *= size_of(value, axis);
  }
  return layout;
}

static uint16_t nearest_bf16(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)((isnan(value) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

typedef struct {
  const Node *value;
  Layout layout;
  const float *next;
  void *destination;
  bool is_bf16, is_f16;
} Copy;

static void copy_along(Copy *copy, int axis, int64_t place) {
  const Layout *layout = &copy->layout;
  if (axis == copy->value->type.rank) {
    if (copy->is_bf16)
      ((uint16_t *)copy->destination)[place] = nearest_bf16(*copy->next++);
    else if (copy->is_f16)
      ((uint16_t *)copy->destination)[place] = (uint16_t)exact_f16(*copy->next++);
    else
      ((float *)copy->destination)[place] = *copy->next++;
    return;
  }
  for (int64_t index = 0; index < size_of(copy->value, axis); index++) {
    int64_t offset = axis == layout->column_axis
                         ? index / layout->panel_width * layout->panel_stride + index % layout->panel_width
                         : index * layout->strides.items[axis];
    copy_along(copy, axis + 1, place + offset);
  }
}

void lay_out_constants(const Schedule *schedule, char *bytes) {
  for (int index = 0; index < schedule->constants.count; index++) {
    Port constant = schedule->constants.items[index];
    Copy copy = {constant.node,
                 layout_of(constant.node),
                 constant_elements(constant.node),
                 bytes + (constant.buffer->offset - schedule->constants_offset),
                 is_stored_as_bf16(constant.node),
                 is_stored_as_f16(constant.node)};
    if (constant.node->op == OP_CONSTANT)
      memcpy(copy.destination, copy.next, (size_t)constant.buffer->bytes);
    else
      copy_along(&copy, 0, 0);
  }
}
