// The two ways in which a specimen is put on trial: by opcert, and as most kernels are tested.
#pragma once

#include <opcert/harness/run/runner.h>

#include "zoo/zoo.h"

namespace opcert::zoo {

// The zoo's programs and plug-ins lie in one folder, which can be moved to a machine with a GPU.
std::string beside_program(const std::string& file);

// For a run of the specimen's profile. It sets $OPCERT_ZOO, which workers inherit.
RunOptions options_for(const Specimen& specimen);

// One whose run takes gigabytes and minutes is left out, unless $OPCERT_ZOO_LARGE is set.
bool is_left_out(const Specimen& specimen);

// Whether calls on dense random data crash, hang, or give a result that is not `allclose` to the
// right one.
bool fails_allclose(const Specimen& specimen);

}  // namespace opcert::zoo
