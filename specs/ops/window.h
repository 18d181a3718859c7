// What convolutions and pools share: a window that slides over the last one to three dims.
#pragma once

#include <opcert/specs/ops/layer.h>
#include <opcert/specs/signature/drawing.h>

namespace opcert {

// An attribute's value for each of `rank` dims; a single one stands for all. Empty if it has
// another number of values, or one outside [least, 2^31).
Dims per_dim(const Attrs& attrs, std::string_view name, int rank, std::int64_t least);

// How a window moves along one dim.
struct Slide {
  std::int64_t extent = 1;  // of the input
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;  // before the first element
  std::int64_t dilation = 1;

  std::int64_t reach() const { return dilation * (taps - 1) + 1; }
};

// Nothing if an attribute is out of range, or has the wrong number of values. `taps` has the rank.
// Attributes that the op lacks are plain, and a pool's stride is by default its window's size.
std::optional<std::vector<Slide>> slides_of(const Dims& input, const Dims& taps,
                                            const Attrs& attrs);

// The names of the dims: "height, width" at rank 2. Each has dims of its own, such as "stride_h".
std::vector<std::string> spatial_dims(int rank);

// `pattern` for each of them, with "@" for its name and "#" for its initial; and all, with commas.
std::vector<std::string> each_dim(int rank, std::string_view pattern);
std::string all_dims(int rank, std::string_view pattern, std::string_view separator = ", ");

// Adds the spatial dims, and the window's along each.
void add_window_dims(Signature& signature, int rank, bool dilates);

// Gives that extent to all dims of a pattern.
void set_each(Binding& binding, int rank, std::string_view pattern, std::int64_t extent);

// For a variant that has changed the window: lengthens the input until it fits, and rejects a call
// that has grown too costly.
void refit_window(const Signature& signature, int rank, Binding& binding, Draw& draw);

// Adds the input, now and then without its dim of batches.
void draw_images(Draw& draw, Dims shape);

// Sets the attributes that follow the dims. As users write them, one that has its default is mostly
// left out, and equal values are often one number.
void draw_window_attrs(const OpSpec& op, const Binding& binding, Draw& draw);

}  // namespace opcert
