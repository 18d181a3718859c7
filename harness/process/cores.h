// How much of the machine this process may keep busy.
#pragma once

namespace opcert::workers {

// At least 1.
int usable_cores();

}  // namespace opcert::workers
