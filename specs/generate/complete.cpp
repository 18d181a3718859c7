#include <opcert/specs/generate/complete.h>

#include <opcert/specs/generate/data_classes.h>
#include <opcert/specs/generate/layout_classes.h>
#include <opcert/specs/generate/sharing.h>
#include <opcert/specs/signature/contents.h>

#include <algorithm>

namespace opcert {
namespace {

class Dresser {
 public:
  Dresser(const CallContext& context, std::uint64_t seed, Drawn& drawn)
      : with_(context),
        seed_(seed),
        test_(drawn.test),
        features_(drawn.features),
        attrs_(resolve_attrs(context.op, drawn.test)) {}

  bool run() {
    for (int i = 0; i < std::ssize(test_.inputs); ++i) {
      if (!test_.inputs[i].is_tensor()) continue;
      (first_.empty() ? first_ : others_).push_back(i);
      if (param_of(with_.op, test_, i).role != Role::value) continue;
      if (std::ranges::count(with_.inputs_with_data, i) == 0) values_.push_back(i);
    }
    if (!add_outs()) return false;
    lay_out(Factor::first_layout, first_);
    lay_out(Factor::other_layout, others_);
    lay_out(Factor::out_layout, outs_);
    add_data();
    share();
    if (with_.op.signature) poison_unused(*with_.op.signature, test_, !with_.domain.non_finite);
    add_offsets();
    add_execution();
    note_other_dtype();
    return with_.invalidity != Invalidity::out_overlap || overlap_out();
  }

 private:
  using Operands = std::vector<int>;

  Random stream(Factor factor) const {
    return Random(derive_seed(seed_, static_cast<int>(factor)));
  }

  const Operand* declared(int input) const {
    return with_.op.signature ? &with_.op.signature->inputs[input] : nullptr;
  }

  // A level that took no effect leaves the plain one; a factor with nothing to act on, none.
  void settle(Factor factor, bool applies, bool took_effect) {
    if (!applies || !features_.has(factor)) return features_.set(factor, Levels::unset);
    if (!took_effect) features_.set(factor, 0);
  }

  // One of them alone, so that no other hides it, or else all.
  static Operands one_or_all(const Operands& operands, Random& random) {
    return operands.size() < 2 || random.chance(0.4) ? operands : Operands{random.pick(operands)};
  }

  bool add_outs() {
    std::vector<ResultSpec> results;
    if (with_.invalidity != Invalidity::refused_dtype)
      results = with_.op.rule(test_, attrs_).results;
    if (test_.call == CallForm::inplace) written_.push_back(0);
    if (test_.call == CallForm::out &&
        features_.as<Sharing>(Factor::sharing) == Sharing::out_is_input) {
      written_ = values_;
    }
    for (const ResultSpec& result : results) {
      if (result.updates >= 0) written_.push_back(result.updates);
    }
    if (test_.call != CallForm::out) {
      settle(Factor::out_dtype, false, false);
      return true;
    }
    if (results.empty()) {
      // An invalid call has no result to take after. PyTorch resizes an empty `out` silently.
      if (with_.invalidity == Invalidity::none) return false;
      const bool elementwise = with_.invalidity == Invalidity::refused_dtype && !with_.op.has_axis;
      results = {{with_.choices.dtype, elementwise ? with_.choices.shape : Dims{0}}};
      for (const DType dtype : with_.op.further_results) results.push_back({dtype, Dims{0}});
    }
    for (const ResultSpec& result : results) {
      if (result.updates >= 0) continue;
      outs_.push_back(test_.operand_count());
      written_.push_back(test_.operand_count());
      test_.outs.push_back(InputSpec::tensor(
          result.dtype, Layout::row_major(with_.out_shape.value_or(result.shape))));
    }
    if (outs_.empty()) return false;
    DType& dtype = test_.outs[0].dtype;
    const DType natural = dtype;
    if (features_[Factor::out_dtype] > 0)
      dtype = static_cast<DType>(features_[Factor::out_dtype] - 1);
    if (with_.invalidity == Invalidity::out_dtype)
      dtype = stream(Factor::out_dtype).pick(real_dtypes.list());
    if (with_.invalidity == Invalidity::none && with_.op.out_dtype == OutDType::castable &&
        !can_cast(natural, dtype)) {
      dtype = natural;
    }
    settle(Factor::out_dtype, true, dtype != natural);
    return true;
  }

  std::optional<Layout> like_first(const InputSpec& operand) const {
    if (first_.empty()) return std::nullopt;
    const Layout& first = test_.inputs[first_[0]].layout;
    if (first.is_contiguous() || first.rank() != operand.layout.rank()) return std::nullopt;
    const Layout alike = refit(first, operand.shape());
    if (alike.is_contiguous()) return std::nullopt;
    return alike;
  }

  void lay_out(Factor factor, const Operands& operands) {
    const auto layout_class = features_.as<LayoutClass>(factor);
    bool took_effect = false;
    if (features_[factor] > 0) {
      Random random = stream(factor);
      const bool slices = layout_class == LayoutClass::like_first_sliced && !operands.empty();
      const bool alike = slices || layout_class == LayoutClass::like_first;
      const int sliced = slices ? random.pick(operands) : -1;
      for (const int index : alike ? operands : one_or_all(operands, random)) {
        InputSpec& operand = test_.operand(index);
        std::optional<Layout> layout =
            alike ? like_first(operand)
                  : arrange(layout_class, operand.shape(), operand.dtype, with_.domain, random);
        if (layout && index == sliced) {
          layout = layout->padded(static_cast<int>(layout->memory_order().back()), 2);
        }
        // Values that are given one by one need a place each, as those that are written do.
        const bool written =
            std::ranges::count(written_, index) > 0 || operand.data.kind == DataKind::custom;
        if (!layout || (written && (!is_writable(layout_class) || layout->overlaps_itself())))
          continue;
        operand.layout = *layout;
        took_effect = true;
      }
    }
    settle(factor, !operands.empty(), took_effect);
  }

  DataSpec data_for(int index, DataClass data_class, Random& random) const {
    const InputSpec& input = test_.inputs[index];
    const int rank = input.layout.rank();
    const Param& param = param_of(with_.op, test_, index);
    const int axis =
        param.row_axis == 0 && rank == with_.choices.shape.size() && !with_.op.signature
            ? with_.choices.axis
            : std::max(rank + std::min(param.row_axis, -1), 0);
    const bool has_unit = data_class == DataClass::ties && with_.op.tie_unit;
    const DataTarget target{param, input.dtype, input.shape(), axis,
                            has_unit ? with_.op.tie_unit(attrs_) : 1};
    return draw_data(data_class, features_.as<Position>(Factor::position), target, random);
  }

  void add_data() {
    Random random = stream(Factor::data_class);
    const auto data_class = features_.as<DataClass>(Factor::data_class);
    // Sums are exact only if every term is, and promotion may cast any of the inputs.
    const bool casts = data_class == DataClass::big_integers && features_[Factor::other_dtype] > 0;
    const Operands with_data_class = casts || with_.same_data || data_class == DataClass::exact ||
                                             data_class >= DataClass::all_bits || random.chance(0.4)
                                         ? values_
                                         : one_or_all(values_, random);
    bool has_elements = false;
    bool took_effect = false;
    for (int i = 0; i < std::ssize(test_.inputs); ++i) {
      InputSpec& input = test_.inputs[i];
      if (!input.is_tensor() || std::ranges::count(with_.inputs_with_data, i) > 0) continue;
      const Param& param = param_of(with_.op, test_, i);
      if (param.role == Role::index && param.index_limit) {
        const auto last =
            static_cast<double>(std::max<std::int64_t>(param.index_limit(test_) - 1, 0));
        input.data = DataSpec::of(DataKind::integers, 0, last, random.bits() >> 40U);
        continue;
      }
      const bool masked = param.role == Role::mask && data_class == DataClass::bool_bytes;
      bool takes = input.layout.numel() > 0 && suits(input.dtype, data_class) &&
                   (masked || std::ranges::binary_search(with_data_class, i));
      input.data = data_for(i, takes ? data_class : DataClass::friendly, random);
      if (const Operand* own = declared(i); own && !keeps_bounds(*own, input.data, input.dtype)) {
        input.data = DataSpec::of(DataKind::distinct, own->low, own->high, input.data.seed);
        takes = false;
      }
      if (input.data.kind == DataKind::cast_edges && !test_.outs.empty() &&
          is_minifloat(test_.outs[0].dtype)) {
        input.data.kind = DataKind::fp8_edges;
      }
      has_elements = has_elements || input.layout.numel() > 0;
      took_effect = took_effect || takes;
    }
    settle(Factor::data_class, has_elements, took_effect);
    settle(Factor::position, took_effect && has_position(data_class), true);
  }

  void share() {
    Random random = stream(Factor::sharing);
    const auto sharing = features_.as<Sharing>(Factor::sharing);
    // Where two inputs overlap, one gets the other's values.
    Operands free = values_;
    std::erase_if(free, [&](int index) {
      const Operand* own = declared(index);
      return own != nullptr && (own->bounded || own->unused) &&
             sharing != Sharing::slices_of_one_buffer;
    });
    const bool took_effect = share_storage(sharing, free, test_, random);
    settle(Factor::sharing, true, took_effect);
    if (!took_effect) return;
    const bool slices =
        sharing == Sharing::slices_of_one_buffer || sharing == Sharing::out_beside_input;
    if (involves_out(sharing)) features_.set(Factor::out_layout, Levels::unset);
    if (slices || sharing == Sharing::same_input_twice) {
      features_.set(Factor::other_layout, Levels::unset);
    }
    if (slices) features_.set(Factor::first_layout, Levels::unset);
  }

  void add_offsets() {
    Random random = stream(Factor::offsets);
    const auto which = features_.as<Offsets>(Factor::offsets);
    if (which == Offsets::none) return;
    const Operands chosen = which == Offsets::first   ? first_
                            : which == Offsets::other ? one_or_all(others_, random)
                                                      : outs_;
    const bool same_for_all = random.chance(0.5);
    std::int64_t offset = 0;
    bool shared_moved = false;
    for (int i = 0; i < test_.operand_count(); ++i) {
      const InputSpec& operand = test_.operand(i);
      const bool shared = operand.storage != InputSpec::own_storage;
      if (!operand.is_tensor() || (shared && shared_moved)) continue;
      if (which < Offsets::all && std::ranges::count(chosen, i) == 0) continue;
      if (offset == 0 || !same_for_all) offset = draw_offset(operand.dtype, with_.domain, random);
      const std::int64_t distance = which == Offsets::past_32_bits ? offset + (1LL << 32) : offset;
      if (!shared) test_.operand(i).layout.offset += distance;
      for (int j = 0; shared && j < test_.operand_count(); ++j) {
        if (test_.operand(j).storage == operand.storage) test_.operand(j).layout.offset += distance;
      }
      shared_moved = shared_moved || shared;
    }
    settle(Factor::offsets, true, offset != 0);
  }

  void add_execution() {
    const auto execution = features_.as<Execution>(Factor::execution);
    if (execution == Execution::delayed) test_.stream = StreamMode::delayed;
    if (execution == Execution::repeated) test_.repeats = 4;
    if (execution != Execution::edge_end && execution != Execution::edge_start) return;
    Random random = stream(Factor::execution);
    // Flush against the page a base is seldom aligned, and a kernel would avoid its vector path.
    const bool aligned = execution == Execution::edge_end && !with_.flush && random.chance(0.35);
    const std::int64_t alignment = aligned ? 16 : 1;
    const Storages all = storages(test_);
    // Each costs a mapping of its own, so a long list gets a sample.
    const int step = 1 + test_.operand_count() / 8;
    for (int i = test_.operand_count() - 1; i >= 0; i -= step) {
      if (all.of_operand[i] < 0) continue;
      const StorageSpec& storage = all.list[all.of_operand[i]];
      const std::int64_t bytes = storage.size * size_of(storage.dtype);
      test_.operand(i).placement = {
          execution == Execution::edge_end ? Placement::Edge::end : Placement::Edge::start,
          (alignment - bytes % alignment) % alignment};
    }
  }

  void note_other_dtype() {
    const bool mixed = std::ranges::any_of(others_, [&](int index) {
      return test_.inputs[index].dtype == with_.choices.other_dtype &&
             with_.choices.other_dtype != with_.choices.dtype;
    });
    settle(Factor::other_dtype, !others_.empty(), mixed);
  }

  // Moves an input into `out`'s storage.
  bool overlap_out() {
    if (values_.empty() || test_.outs.empty()) return false;
    Random random = stream(Factor::sharing);
    InputSpec& input = test_.inputs[random.pick(values_)];
    InputSpec& out = test_.outs[0];
    const std::int64_t room = out.layout.numel() - input.layout.numel();
    if (input.dtype != out.dtype || room < 0) return false;
    input.storage = out.storage = 0;
    input.layout.offset = random.pick({std::int64_t{0}, room, room + 1});
    return true;
  }

  const CallContext& with_;
  std::uint64_t seed_;
  Case& test_;
  Levels& features_;
  Attrs attrs_;
  Operands first_;  // the first tensor, if there is one
  Operands others_;
  Operands outs_;
  Operands values_;  // inputs that take any data
  Operands written_;
};

}  // namespace

bool complete_case(const CallContext& context, std::uint64_t seed, Drawn& drawn) {
  return Dresser(context, seed, drawn).run();
}

}  // namespace opcert
