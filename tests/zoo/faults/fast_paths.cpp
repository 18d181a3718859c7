// Faults of paths that a kernel takes only past some size, and with one or two conditions more.
#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "zoo/zoo.h"

namespace opcert::zoo {
namespace {

using enum Kind;

bool is_transposed_matrix(const Tensor& x, std::int64_t least) {
  return x.rank() == 2 && std::ranges::min(x.shape()) >= least && x.layout.strides[0] == 1 &&
         x.layout.strides[1] >= x.shape()[0];
}

void tiles_ignore_column_pitch(Job& job) {
  const Tensor& x = job.x();
  if (is_transposed_matrix(x, 64)) job.misread(0, x.with_strides({1, x.shape()[0]}));
  job.run();
}

void vectors_ignore_row_pitch(Job& job) {
  const Tensor& x = job.x();
  const bool whole_vectors = x.rank() == 2 && x.inner() >= 1024 && x.inner() % 8 == 0 &&
                             x.layout.strides[1] == 1 && x.layout.strides[0] > x.inner() &&
                             x.layout.strides[0] % 8 == 0 && x.misalignment() == 0;
  if (whole_vectors) job.misread(0, x.as_if_contiguous());
  job.run();
}

void last_rows_of_a_block(Job& job) {
  const Tensor& x = job.x();
  const Integers dims = job.integers("dim");
  const bool along_last = dims.size() == 1 && (dims[0] == -1 || dims[0] == x.rank() - 1);
  if (!along_last || x.rows() <= 256 || x.inner() <= 32) return void(job.run());
  job.write_only([&](std::int64_t index) { return index / x.inner() < x.rows() / 4 * 4; });
}

void tile_padding_is_zero(Job& job) {
  const Tensor& x = job.x();
  const Tensor& values = job.right();
  const Integers dims = job.integers("dim");
  const bool by_columns = x.rank() == 2 && dims.size() == 1 && dims[0] % 2 == 0;
  if (by_columns && std::ranges::min(x.shape()) > 64 && x.shape()[0] % 64 != 0) {
    for (std::int64_t i = 0; i < values.numel(); ++i) {
      if (values.real(i) > 0) values.set(i, 0.0);
    }
  }
  job.result().assign(values);
}

void packed_by_address(Job& job) {
  static std::map<std::tuple<const std::byte*, std::int64_t, std::int64_t>, Tensor> packed;
  job.right();
  const Tensor& b = job.inputs[1];
  if (b.contiguous() && std::ranges::min(b.shape()) >= 64) {
    const std::tuple key(b.data(), b.shape()[0], b.shape()[1]);
    if (!packed.contains(key)) packed = {{key, b.dense_copy()}};
    job.misread(1, packed.at(key));
  }
  job.run();
}

void grid_of_the_first_launch(Job& job) {
  job.right();
  std::int64_t covered = 1024;
  for (int i = 0; i < std::ssize(job.inputs); ++i) {
    if (i < 64) covered = std::max(covered, job.inputs[i].numel());
    if (job.inputs[i].numel() <= covered) continue;
    const Tensor cut = job.inputs[i].dense_copy();
    for (std::int64_t at = covered; at < cut.numel(); ++at) cut.set(at, 0.0);
    job.misread(i, cut);
  }
  job.run();
}

}  // namespace

std::vector<Specimen> fast_path_faults() {
  constexpr std::string_view paths = "Paths chosen by size, tails";
  constexpr std::string_view strided = "Strided input";
  constexpr opcert_domain single{.dtypes = OPCERT_F32};
  constexpr opcert_domain half{.dtypes = OPCERT_F16};
  constexpr Profile quick = Profile::quick;
  // clang-format off
  return {
      {"tiles_ignore_column_pitch", "copy", strided,
       "its tiled transpose takes the columns to be dense",
       tiles_ignore_column_pitch, {wrong_value, stray_read},
       {"src:permuted", "src:gaps", "rank<3", "?rank>1", "row-count>63", "last-extent>63"}, 4200, quick, half},
      {"vectors_ignore_row_pitch", "softmax", strided,
       "its vector path takes long, aligned rows to be dense",
       vectors_ignore_row_pitch, {wrong_value, stray_read},
       {"input:gaps|input:non-contiguous", "rank<3", "?rank>1", "last-extent>1023", "last-extent%8==0", "?!input:unaligned", "?!input:inner-stride"}, 2100, quick, half},
      {"last_rows_of_a_block", "cumsum", paths,
       "takes four of many long rows to a block, and rounds the blocks down",
       last_rows_of_a_block, {unwritten_output, wrong_value},
       {"axis:last", "row-count>256", "row-count%4!=0", "axis-length>32|last-extent>32"}, 9000, quick, single},
      {"tile_padding_is_zero", "amin", paths,
       "fills the last tile of long columns with 0",
       tile_padding_is_zero, {wrong_value},
       {"axis:first|axis:not-last", "rank<3", "?rank>1", "axis-length>64", "axis-length%64!=0", "last-extent>64"}, 4300, quick, half},
      {"packed_by_address", "mm", "Stale caches",
       "keeps a packed copy of a large factor, keyed by its address and shape",
       packed_by_address, {unstable, wrong_value}, {"after an earlier call"}, 6400, quick, single},
      {"grid_of_the_first_launch", "cat", "Many inputs",
       "sizes every launch by the first 64 inputs",
       grid_of_the_first_launch, {wrong_value},
       {"inputs>64", "extent>1024|tensor-bytes>4096"}, 1300, Profile::standard, single},
  };
  // clang-format on
}

}  // namespace opcert::zoo
