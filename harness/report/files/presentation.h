// What a sweep or a benchmark adds to the folder of --out, and to the terminal.
#pragma once

#include <opcert/harness/report/files/out_dir.h>

#include <vector>

namespace opcert::measure {

struct Presentation {
  Section section;
  std::vector<OutFile> files;
};

}  // namespace opcert::measure
