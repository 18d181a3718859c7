#include <opcert/specs/plan/requests.h>

namespace opcert {

bool has_rank(const CaseSpace& space, int rank) { return (space.ranks() >> rank & 1U) != 0; }

int nearest_rank(const CaseSpace& space, int wanted) {
  for (int distance = 0; distance <= max_rank; ++distance) {
    if (has_rank(space, wanted + distance)) return wanted + distance;
    if (distance <= wanted && has_rank(space, wanted - distance)) return wanted - distance;
  }
  return wanted;
}

std::vector<int> tuned_dtypes(const CaseSpace& space) {
  std::vector<int> dtypes;
  for (const DType dtype : {f16, bf16, f32}) {
    if (offers(space, Factor::dtype, dtype)) dtypes.push_back(static_cast<int>(dtype));
  }
  return dtypes.empty() ? space.levels(Factor::dtype) : dtypes;
}

CaseRequest shaped(CaseRequest request, const Dims& shape, int axis) {
  request.shape = shape;
  request.axis = axis;
  return request;
}

CaseRequest padded_to_rank(const CaseSpace& space, const CaseRequest& request, Dims extents) {
  const int rank = nearest_rank(space, extents.size());
  while (extents.size() < rank) extents.insert(0, space.op().is_product() ? 3 : 1);
  while (extents.size() > rank) {
    if (extents.size() > 1) extents[1] *= extents[0];
    extents.erase(0);
  }
  return shaped(request, extents, std::max(rank - 1, 0));
}

CaseRequest revealing(const CaseSpace& space, const CaseRequest& request) {
  return space.op().accumulates ? request.with(Factor::data_class, DataClass::exact) : request;
}

}  // namespace opcert
