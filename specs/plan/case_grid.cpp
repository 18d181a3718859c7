#include <opcert/specs/plan/case_grid.h>

#include <opcert/specs/generate/data_classes.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

std::vector<int> values_of(std::initializer_list<Level> levels) {
  std::vector<int> values;
  for (const Level level : levels) values.push_back(level.value);
  return values;
}

}  // namespace

CaseGrid::CaseGrid(const CaseSpace& space, std::uint64_t seed)
    : space_(&space), seed_(seed), rows_{{.plain_share = 1}} {}

bool CaseGrid::offers(Factor factor, Level level) const {
  return std::ranges::count(space_->levels(factor), level.value) > 0;
}

bool CaseGrid::has_rank(int rank) const { return (space_->ranks() >> rank & 1U) != 0; }

int CaseGrid::nearest_rank(int wanted) const {
  for (int distance = 0; distance <= max_rank; ++distance) {
    if (has_rank(wanted + distance)) return wanted + distance;
    if (distance <= wanted && has_rank(wanted - distance)) return wanted - distance;
  }
  return wanted;
}

std::vector<int> CaseGrid::tuned_dtypes() const {
  std::vector<int> dtypes = values_of({f16, bf16, f32});
  std::erase_if(dtypes, [&](int dtype) { return !offers(Factor::dtype, dtype); });
  return dtypes.empty() ? space_->levels(Factor::dtype) : dtypes;
}

std::optional<Drawn> CaseGrid::drawn(const CaseRequest& row) const {
  return space_->draw(row, derive_seed(seed_, row.key()));
}

CaseGrid CaseGrid::with_rows(CaseRequests rows) const {
  CaseGrid grid(*space_, seed_);
  grid.rows_ = std::move(rows);
  return grid;
}

CaseGrid CaseGrid::pinning(Factor factor, std::span<const int> levels) const {
  CaseRequests rows;
  rows.reserve(rows_.size() * levels.size());
  for (const CaseRequest& row : rows_) {
    for (const int level : levels) {
      const Levels& pins = rows.emplace_back(row.with(factor, level)).pinned;
      if (pins.has(Factor::dtype) && pins.has(Factor::data_class) &&
          !suits(pins.as<DType>(Factor::dtype), pins.as<DataClass>(Factor::data_class))) {
        rows.pop_back();
      }
    }
  }
  return with_rows(std::move(rows));
}

CaseGrid CaseGrid::each(Factor factor) const { return pinning(factor, space_->levels(factor)); }

CaseGrid CaseGrid::each(Factor factor, std::initializer_list<Level> levels) const {
  return each_of(factor, values_of(levels));
}

CaseGrid CaseGrid::each_of(Factor factor, std::span<const int> levels) const {
  std::vector<int> offered(levels.begin(), levels.end());
  std::erase_if(offered, [&](int level) { return !offers(factor, level); });
  return pinning(factor, offered);
}

CaseGrid CaseGrid::each_but_plain(Factor factor) const {
  std::vector<int> levels = space_->levels(factor);
  std::erase(levels, 0);
  return pinning(factor, levels);
}

CaseGrid CaseGrid::asking(Factor factor, std::initializer_list<Level> levels) const {
  return pinning(factor, values_of(levels));
}

CaseGrid CaseGrid::preferring(Factor factor, Level level) const {
  return offers(factor, level) ? with(factor, level) : *this;
}

CaseGrid CaseGrid::each_other(Factor second) const {
  return each_but_plain(second).where(
      [&](const CaseRequest& row) { return row.pinned[second] != row.pinned[Factor::dtype] + 1; });
}

CaseGrid CaseGrid::any_tuned(double chance) const {
  const std::vector<int> dtypes = tuned_dtypes();
  return when(!dtypes.empty()).changed([&](CaseRequest& row, Random& random) {
    if (!random.chance(chance)) return;
    row.pinned.set(Factor::dtype, level_by_lot(Factor::dtype, dtypes, random.bits()));
  });
}

CaseGrid CaseGrid::widest_tuned() const {
  const std::vector<int> dtypes = tuned_dtypes();
  return dtypes.empty() ? when(false) : with(Factor::dtype, dtypes.back());
}

CaseGrid CaseGrid::narrowest_and_widest_tuned() const {
  const std::vector<int> dtypes = tuned_dtypes();
  return dtypes.empty() ? when(false) : each(Factor::dtype, {dtypes.front(), dtypes.back()});
}

CaseGrid CaseGrid::revealing() const {
  return op().accumulates ? with(Factor::data_class, DataClass::exact) : *this;
}

CaseGrid CaseGrid::on(std::initializer_list<Dims> shapes, Axes axes) const {
  CaseGrid grid = when(false);
  for (const Dims& shape : shapes) {
    if (!has_rank(shape.size())) continue;
    const CaseGrid shaped = set(&CaseRequest::shape, shape);
    const int last = std::max(shape.size() - 1, 0);
    if (axes == Axes::any) {
      grid += shaped.changed(
          [&](CaseRequest& row, Random& random) { row.axis = random.below(last + 1); });
      continue;
    }
    const int least = axes == Axes::last ? last : 0;
    const int most = axes == Axes::each && (!op().has_axis || op().signature) ? 0 : last;
    for (int axis = least; axis <= most; ++axis) grid += shaped.set(&CaseRequest::axis, axis);
  }
  return grid;
}

void CaseGrid::set_size(CaseRequest& row, Dims extents) const {
  const int rank = nearest_rank(extents.size());
  while (extents.size() < rank) extents.insert(0, 1);
  while (extents.size() > rank) {
    if (extents.size() > 1) extents[1] *= extents[0];
    extents.erase(0);
  }
  row.shape = extents;
  row.axis = std::max(rank - 1, 0);
}

CaseGrid CaseGrid::sized(std::initializer_list<Dims> extents) const {
  CaseRequests rows;
  for (const CaseRequest& row : rows_) {
    for (const Dims& one : extents) set_size(rows.emplace_back(row), one);
  }
  return with_rows(std::move(rows));
}

CaseGrid CaseGrid::changed(const Change& change) const {
  CaseGrid grid = *this;
  for (CaseRequest& row : grid.rows_) {
    Random random(derive_seed(~seed_, row.key()));
    change(row, random);
  }
  return grid;
}

CaseGrid CaseGrid::where(const std::function<bool(const CaseRequest&)>& keep) const {
  CaseRequests rows;
  std::ranges::copy_if(rows_, std::back_inserter(rows), keep);
  return with_rows(std::move(rows));
}

CaseGrid CaseGrid::when(bool applies) const { return applies ? *this : with_rows({}); }

CaseGrid CaseGrid::times(int count) const {
  CaseRequests rows;
  for (const CaseRequest& row : rows_) {
    for (int turn = 0; turn < count; ++turn) rows.emplace_back(row).turn = row.turn * count + turn;
  }
  return with_rows(std::move(rows));
}

CaseGrid CaseGrid::shuffled() const {
  std::vector<std::pair<std::uint64_t, std::size_t>> lots;
  lots.reserve(rows_.size());
  for (const CaseRequest& row : rows_)
    lots.emplace_back(derive_seed(seed_ + 1, row.key()), lots.size());
  std::ranges::sort(lots);
  CaseRequests rows;
  rows.reserve(rows_.size());
  for (const auto& lot : lots) rows.push_back(rows_[lot.second]);
  return with_rows(std::move(rows));
}

CaseGrid CaseGrid::first(std::size_t count) const {
  const auto kept = std::span(rows_).first(std::min(count, rows_.size()));
  return with_rows({kept.begin(), kept.end()});
}

CaseGrid& CaseGrid::operator+=(const CaseGrid& other) {
  rows_.insert(rows_.end(), other.rows_.begin(), other.rows_.end());
  return *this;
}

}  // namespace opcert
