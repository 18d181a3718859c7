// What the variants of an op with a signature are written with.
#pragma once

#include <opcert/specs/signature/binding.h>

namespace opcert {

// The extents that the plan chose.
Binding binding_of(const Draw& draw);

// The shape of an input at those. With `broadcast`, some of its dims that have a "?" are 1 or gone.
Dims drawn_shape(const Signature& signature, int input, Draw& draw, bool broadcast = false);

// Adds the next input, with that shape, its dtype, and valid integers if they have a structure.
void draw_input(const Signature& signature, Draw& draw, bool broadcast = false);

// Sets the attributes that follow dims.
void set_following(const Signature& signature, const Binding& binding, Attrs& attrs);
void draw_following(const Signature& signature, Draw& draw);

}  // namespace opcert
