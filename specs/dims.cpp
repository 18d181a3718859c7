#include <opcert/specs/dims.h>

namespace opcert {

std::string to_string(const Dims& dims) {
  std::string text;
  for (const std::int64_t value : dims) {
    if (!text.empty()) text += ',';
    text += std::to_string(value);
  }
  return text;
}

Dims unravel(std::int64_t index, const Dims& shape) {
  Dims position = Dims::filled(shape.size(), 0);
  for (int dim = shape.size() - 1; dim >= 0 && index > 0; --dim) {
    position[dim] = index % shape[dim];
    index /= shape[dim];
  }
  return position;
}

std::int64_t ravel(const Dims& position, const Dims& shape) {
  std::int64_t index = 0;
  for (int dim = 0; dim < shape.size(); ++dim) index = index * shape[dim] + position[dim];
  return index;
}

}  // namespace opcert
