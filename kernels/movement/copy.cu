// copy, and the kernels that do a batch of transfers in one launch.
#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/movement/copy.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

struct Piece {
  WideIndexer<2> indexer;
  std::int64_t count;
  std::int64_t first_block;
  void* target;
  const void* source;
  DType target_dtype;
  DType source_dtype;
};

__global__ void copy_general(const Piece* pieces, int count) {
  int low = 0;
  for (int high = count; high - low > 1;) {
    const int middle = (low + high) / 2;
    (pieces[middle].first_block <= blockIdx.x ? low : high) = middle;
  }
  const Piece& piece = pieces[low];
  const std::int64_t index = thread_index() - piece.first_block * blockDim.x;
  if (index >= piece.count) return;
  const auto at = piece.indexer.offsets(index);
  copy_elements(piece.target, at[0], 0, piece.target_dtype, piece.source, at[1], 0,
                piece.source_dtype, 1);
}

void copy(const Call& call) {
  const View out = call.out();
  const View x = call.tensor(0).expanded(out.shape);
  if (!same_elements(out, x) && share_memory(out, x)) throw Refused("out overlaps the input");
  copy_views(call, std::array{Transfer{out, x}});
}

}  // namespace

void copy_views(const Call& call, std::span<const Transfer> transfers) {
  std::vector<Piece> pieces;
  std::int64_t blocks = 0;
  for (const auto& [target, source] : transfers) {
    if (target.numel() == 0) continue;
    const Loop loop = Loop::over(std::array{target, source});
    pieces.push_back({WideIndexer<2>::of(loop), loop.numel(), blocks, loop.data[0], loop.data[1],
                      target.dtype, source.dtype});
    blocks += ceil_div(loop.numel(), 32);
  }
  if (pieces.empty()) return;
  call.note_path("copy.general");
  enqueue(call, copy_general, grid_of(blocks, 32), upload(call, pieces),
          static_cast<int>(pieces.size()));
}

Family copy_family() { return {{{"copy", copy}}, {"copy.general"}}; }

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
